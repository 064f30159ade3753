package master

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const mostServers = 4096

// A server is one incarnation of a region server.
type server struct {
	name, group, version string
	startCode, nonce     uint64
	session              time.Duration

	// alive ends when it is declared dead, and gone closes once it also can no longer serve.
	alive   context.Context
	die     context.CancelFunc
	gone    chan struct{}
	mailbox mailbox
	// saving keeps its journal entries in the order in which they were made.
	saving wait.Semaphore

	vitals // under the roster's lock
}

// vitals is what changes about a server. Copies are safe to keep: its map and slice are replaced, never written.
type vitals struct {
	draining bool
	// heard is when it last called, or when the reign began; polled, whether it has called in this reign.
	heard  time.Time
	polled bool
	// unanswered is when a change or a recovery last called it, unless a call has succeeded since.
	unanswered time.Time
	// hungUp says that its last poll was cut short.
	hungUp, probing bool
	lapsed          time.Duration

	regions map[string]uint64
	census  uint64 // the number of the one that gave regions
	rate    float64
	loads   []*wire.Load
	// When a region last failed to open there, and when that was one being moved.
	failedOpen, failedMove time.Time
	// For a dead server: the levels of the index that no longer name it, and those that could not be read whole.
	cleared, blocked [levels]bool
}

// A sighting is a server as it stood at one moment.
type sighting struct {
	*server
	vitals
}

func (s *server) dead() bool { return s.alive.Err() != nil }

func (s *server) isGone() bool {
	select {
	case <-s.gone:
		return true
	default:
		return false
	}
}

func (s *server) key() string { return keyServer + strconv.FormatUint(s.startCode, 10) }

func (v *vitals) count(census *wire.Census) {
	if census.GetNumber() > v.census {
		v.regions, v.census = census.GetRegions(), census.GetNumber()
	}
}

func (v *vitals) total() (regions uint64) {
	for _, n := range v.regions {
		regions += n
	}
	return regions
}

// The roster is every incarnation that a row or a procedure may name. One that it lacks is gone.
type roster struct {
	mu      sync.Mutex
	servers map[uint64]*server
	// changed says that a server has joined, been heard for the first time, hung up, died or gone.
	changed wait.Signal
}

func newServer(record *wire.ServerRecord) *server {
	s := &server{
		name: record.GetServer(), group: record.GetGroup(), version: record.GetVersion(),
		startCode: record.GetStartCode(), nonce: record.GetNonce(),
		session: time.Duration(record.GetSessionTimeoutMillis()) * time.Millisecond,
		gone:    make(chan struct{}), saving: make(wait.Semaphore, 1),
		vitals: vitals{draining: record.GetDraining(), heard: time.Now()},
	}
	s.alive, s.die = context.WithCancel(context.Background())
	return s
}

// admit adds a server, and returns the live one of the same name that it replaces, if any. If that
// one made the same request, it is returned as the server and nothing is added.
func (ro *roster) admit(s *server) (admitted, replaced *server, err error) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	for _, other := range ro.servers {
		switch {
		case other.name != s.name || other.dead():
		case other.group != s.group && s.group != "": // A group cannot keep a built-in server out by taking its name.
			return nil, nil, region.Errorf(region.ErrExists, "a server of another group has joined as %s", region.Escape(s.name))
		case other.group == s.group && other.nonce == s.nonce:
			return other, nil, nil
		default:
			replaced = other
		}
	}
	if len(ro.servers) >= mostServers {
		return nil, nil, region.Errorf(region.ErrUnavailable, "the cluster has its limit of %d servers", mostServers)
	}
	ro.addLocked(s)
	return s, replaced, nil
}

func (ro *roster) add(s *server) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	ro.addLocked(s)
}

func (ro *roster) addLocked(s *server) {
	if ro.servers == nil {
		ro.servers = map[uint64]*server{}
	}
	ro.servers[s.startCode] = s
}

func (ro *roster) remove(s *server) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	delete(ro.servers, s.startCode)
}

// get returns nil for a server that is forgotten, and for start code 0, which is no server.
func (ro *roster) get(startCode uint64) *server {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	return ro.servers[startCode]
}

func (ro *roster) isLive(startCode uint64) bool {
	s := ro.get(startCode)
	return s != nil && !s.dead()
}

// update changes a server's vitals, and returns them.
func (ro *roster) update(s *server, change func(*vitals)) vitals {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	change(&s.vitals)
	return s.vitals
}

// list returns the servers that keep accepts, by name and then by age.
func (ro *roster) list(keep func(sighting) bool) []sighting {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	var found []sighting
	for s := range maps.Values(ro.servers) {
		if seen := (sighting{s, s.vitals}); keep(seen) {
			found = append(found, seen)
		}
	}
	slices.SortFunc(found, func(a, b sighting) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.startCode, b.startCode))
	})
	return found
}

func (ro *roster) live() []sighting {
	return ro.list(func(s sighting) bool { return !s.dead() })
}

// named returns the live server that a user means.
func (ro *roster) named(name string) (sighting, error) {
	found := ro.list(func(s sighting) bool { return s.name == name && !s.dead() })
	if len(found) == 0 {
		return sighting{}, region.Errorf(region.ErrInvalid, "no live region server is named %s; `rootmeta status` lists them", region.Escape(name))
	}
	return found[len(found)-1], nil
}

// saveServer journals a server as it stands now, unless it has been forgotten.
func (r *reign) saveServer(s *server) error {
	if err := s.saving.Acquire(r.ctx); err != nil {
		return err
	}
	defer s.saving.Release()
	if r.roster.get(s.startCode) == nil {
		return nil
	}
	return r.commit(new(edit).put(s.key(), r.recordOf(s)))
}

func (r *reign) recordOf(s *server) proto.Message {
	return &wire.ServerRecord{
		Server: s.name, Group: s.group, Version: s.version, StartCode: s.startCode, Nonce: s.nonce,
		SessionTimeoutMillis: uint64(s.session.Milliseconds()), Dead: s.dead(),
		Draining: r.roster.update(s, func(*vitals) {}).draining,
	}
}

// forget drops a dead server that nothing names any more.
func (r *reign) forget(s *server) error {
	if err := s.saving.Acquire(r.ctx); err != nil {
		return err
	}
	defer s.saving.Release()
	defer r.roster.remove(s)
	return r.commit(new(edit).delete(s.key()))
}
