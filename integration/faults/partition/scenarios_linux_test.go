package partition

import (
	"errors"
	"slices"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// A scenario cuts links and says what must follow. It is healed afterwards, if it has not been, and
// the cluster must then become whole by itself.
type scenario struct {
	name string
	// play returns an error if a server that was to stay has been given up. All else fails the test.
	play func(*scene) error
	// calm scenarios come first, and are played before the storm begins.
	calm bool
	// sample scenarios go through the proxies even where there are namespaces.
	sample bool
}

var scenarios = []scenario{
	{name: "server cut from the master serves until a change needs its rows", play: cutServerFromIdleMaster, calm: true},
	{name: "server cut from ZooKeeper goes on serving", play: cutServerFromZooKeeper},
	{name: "server cut from a master with commands fails over", play: cutServerFromBusyMaster},
	{name: "server cut from the store fails over", play: cutServerFromStore},
	{name: "server cut from clients keeps its regions", play: cutServerFromClients},
	{name: "master cut from ZooKeeper is replaced", play: func(s *scene) error { return cutMaster(s, zooKeeper) }},
	{name: "master cut from the store is replaced", play: func(s *scene) error { return cutMaster(s, store) }, sample: true},
}

// longCut is longer than a master waits for a server that does not take its commands.
const longCut = 2*sessionTimeout + sessionTimeout/4

func cutServerFromIdleMaster(s *scene) error {
	victim := s.rootServer()
	m := s.place(key, victim)
	_, err := s.client.Admin().Move(s.t.Context(), region.MetaTable, meta.Boundary(markerTable, key), m.route.Server)
	must(s.t, err)
	s.cut(victim, masters...)
	if err := s.outlast(longCut, m.stays); err != nil {
		return err
	}
	// This move has no command for the victim until it has read a row that only the victim can give.
	s.place(otherKey, without(servers, victim)[0])
	expectTakeover(s, m)
	return nil
}

func cutServerFromZooKeeper(s *scene) error {
	victim := s.rootServer()
	m := s.place(key, victim)
	s.cut(victim, zooKeeper)
	s.await("its session to expire", func() bool { return !s.registered(victim) })
	s.awaitStorm()
	if err := s.outlast(longCut, m.stays); err != nil {
		return err
	}
	s.heal()
	s.await("it to register again", func() bool { return s.registered(victim) })
	return m.stays()
}

func cutServerFromBusyMaster(s *scene) error {
	victim := s.rootServer()
	m := s.place(key, victim)
	s.place(otherKey, victim)
	s.cut(victim, masters...)
	s.place(otherKey, without(servers, victim)[0]) // The victim never hears that it is to close this one.
	expectTakeover(s, m)
	return nil
}

func cutServerFromStore(s *scene) error {
	victim := s.rootServer()
	m := s.place(key, victim)
	s.cut(victim, store)
	expectTakeover(s, m)
	return nil
}

// expectTakeover checks that the cluster does without a marker's server, which clients still reach,
// and that the server does not go back to its regions when it is healed.
func expectTakeover(s *scene, m *marker) {
	m.expectFailover()
	m.expectRefusal()
	s.awaitStorm()
	s.heal()
	s.await("it to join again", func() bool { return slices.Contains(s.up(s.master()), s.at(m.route.Server)) })
	m.expectRefusal()
}

func cutServerFromClients(s *scene) error {
	victim := s.rootServer()
	m, other := s.place(key, victim), s.place(otherKey, without(servers, victim)[0])
	s.cut(victim, clients)
	err := s.outlast(sessionTimeout*3/2, func() error {
		if err := m.readInPlace(); !errors.Is(err, rpc.ErrNoReply) || errors.Is(err, rpc.ErrRefused) {
			s.t.Fatalf("a read across the cut: got %v, want silence", err)
		}
		return other.servedInPlace()
	})
	s.heal()
	m.expectValue()
	return errors.Join(err, m.stays())
}

func cutMaster(s *scene, from party) error {
	m := s.place(key, s.rootServer())
	old := s.master()
	s.cut(old, from)
	var lost error
	s.await("the standby to take over", func() bool {
		lost = m.stays()
		_, err := s.roster(without(masters, old)[0])
		return err == nil || lost != nil
	})
	if lost != nil {
		return lost
	}
	s.await("the old master to step down", func() bool { return s.standsBy(old) })
	s.awaitStorm()
	return m.stays()
}
