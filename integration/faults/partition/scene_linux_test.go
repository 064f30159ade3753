package partition

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// callTimeout bounds a call that is made straight to one process.
	callTimeout = time.Second
	// The storm goes on if it makes this many more changes of layout, and reads and writes.
	furtherChanges, furtherOperations = 2, 10
)

// A scene is one playing of a scenario.
type scene struct {
	*cluster
	t     *testing.T
	undo  func() // nil while no link is cut
	cutAt time.Time
}

func (s *scene) cut(one party, others ...party) {
	s.t.Logf("cutting %s at %s from %v", one, s.processes[one].Address, others)
	s.undo, s.cutAt = s.network.cut(s.t, one, others...), time.Now()
	s.t.Cleanup(s.heal)
}

func (s *scene) heal() {
	if undo := s.undo; undo != nil {
		s.undo = nil
		undo()
		s.t.Logf("healed after %v", time.Since(s.cutAt).Round(time.Millisecond))
	}
}

// outlast repeats a check until the cut is as old as age.
func (s *scene) outlast(age time.Duration, check func() error) (err error) {
	s.t.Helper()
	s.await("the cut to last", func() bool {
		last := time.Since(s.cutAt) > age
		err = check()
		return last || err != nil
	})
	return err
}

func (s *scene) await(what string, holds func() bool) {
	s.t.Helper()
	began := time.Now()
	harness.Eventually(s.t, what, holds)
	if took := time.Since(began); took > sessionTimeout/2 {
		s.t.Logf("waited %v for %s", took.Round(time.Millisecond), what)
	}
}

// awaitWhole waits until every process is in ZooKeeper and at work, and the storm goes on.
func (s *scene) awaitWhole() {
	s.t.Helper()
	for name := range s.processes {
		s.await(string(name)+" to be in ZooKeeper", func() bool { return s.registered(name) })
	}
	s.await("every server to be up", func() bool { return len(s.up(s.master())) == len(servers) })
	s.awaitStorm()
}

func (s *scene) awaitStorm() {
	s.t.Helper()
	if s.storm != nil {
		changes, operations := s.storm.Changes()+furtherChanges, s.storm.Operations()+furtherOperations
		s.await("the storm to go on", func() bool { return s.storm.Changes() >= changes && s.storm.Operations() >= operations })
	}
}

// master waits until ZooKeeper names a master that acts as one.
func (s *scene) master() (name party) {
	s.t.Helper()
	s.await("a master", func() bool {
		view, _ := s.zooKeeper.View()
		if name = s.at(view.Master); name == "" {
			return false
		}
		_, err := s.roster(name)
		return err == nil
	})
	return name
}

func (s *scene) roster(master party) ([]*wire.ServerInfo, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), callTimeout)
	defer cancel()
	reply, err := wire.NewAdminClient(s.pool.Conn(s.processes[master].Address)).Servers(ctx, &wire.ServersRequest{})
	return reply.GetServers(), err
}

// up returns the region servers that a master takes to be up.
func (s *scene) up(master party) (up []party) {
	roster, _ := s.roster(master)
	for _, server := range roster {
		if name := s.at(server.GetServer()); server.GetState() == "up" && slices.Contains(servers, name) {
			up = append(up, name)
		}
	}
	return up
}

// standsBy reports whether a master answers, to say that it does not lead.
func (s *scene) standsBy(master party) bool {
	_, err := s.roster(master)
	return errors.Is(err, region.ErrUnavailable) && !errors.Is(err, rpc.ErrNoReply)
}

// rootServer returns the server whose loss hurts most.
func (s *scene) rootServer() (name party) {
	s.t.Helper()
	s.await("a root pointer", func() bool {
		view, _ := s.zooKeeper.View()
		name = s.at(view.Root.Server)
		return name != ""
	})
	return name
}
