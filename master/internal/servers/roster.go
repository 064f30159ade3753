package servers

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/groups"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

const maxServers = 4096

// A Roster is every incarnation that a row or a procedure may name. One that it lacks is gone.
type Roster struct {
	Commands Commands

	workers *job.Workers
	state   *state.State
	store   store.Store
	log     *slog.Logger
	kinds   *groups.Kinds
	joining *semaphore.Weighted // held while a server is admitted to a named group

	mu      sync.Mutex
	servers map[uint64]*Server
	changed wait.Signal
	doubted wait.Signal // there is news for the detector
	// unreachable has the addresses of servers that poll and cannot be called. It outlasts their incarnations.
	unreachable *lru.Cache[string, struct{}]
	// handedOver has when each address last shut down in good order.
	handedOver *lru.Cache[string, time.Time]
	// damaged has the regions of an index whose last open met damage.
	damaged *lru.Cache[region.Region, struct{}]
}

// NewRoster returns the servers that the state has; those that were dead are waited out again.
// If alone, no other process can be using the store, and so the built-in ones are gone.
func NewRoster(workers *job.Workers, st *state.State, s store.Store, kinds *groups.Kinds, log *slog.Logger, alone bool) *Roster {
	ro := &Roster{workers: workers, state: st, store: s, kinds: kinds, joining: semaphore.NewWeighted(1), log: log, servers: map[uint64]*Server{}}
	ro.Commands = Commands{ro}
	ro.unreachable, _ = lru.New[string, struct{}](maxServers) // It refuses only a size below 1.
	ro.handedOver, _ = lru.New[string, time.Time](maxServers)
	ro.damaged, _ = lru.New[region.Region, struct{}](maxDamaged)
	for _, record := range st.Servers.All() {
		s := newServer(ro.KeepsRows(record.GetGroup()), record)
		earlier, err := ro.Named(s.Name)
		ro.mu.Lock()
		ro.servers[s.StartCode] = s
		ro.mu.Unlock()
		if err == nil { // Keys sort as start codes do, since those have the same number of digits.
			ro.declareDead(earlier.Server, "it has started again", true)
		}
		if alone && s.RowStore {
			ro.declareDead(s, "the cluster has restarted", false)
		} else if record.GetDead() {
			ro.declareDead(s, "an earlier master declared it dead", true)
		}
	}
	return ro
}

// Changed returns a channel that closes when a server is next heard for the first time, or is gone.
func (ro *Roster) Changed() <-chan struct{} { return ro.changed.Next() }

// Get returns nil for a server that is forgotten, and for start code 0, which is no server.
func (ro *Roster) Get(startCode uint64) *Server {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	return ro.servers[startCode]
}

// IsLive reports whether a server is known, and not dead.
func (ro *Roster) IsLive(startCode uint64) bool {
	s := ro.Get(startCode)
	return s != nil && !s.Dead()
}

// StatusOf returns a server's status now.
func (ro *Roster) StatusOf(s *Server) Status {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	return s.status
}

func (ro *Roster) update(s *Server, change func(*Status)) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	change(&s.status)
}

// List returns the servers that keep accepts, by name and then by age.
func (ro *Roster) List(keep func(Snapshot) bool) (found []Snapshot) {
	ro.mu.Lock()
	defer ro.mu.Unlock()
	for _, s := range ro.servers {
		if snapshot := (Snapshot{s, s.status}); keep(snapshot) {
			found = append(found, snapshot)
		}
	}
	slices.SortFunc(found, func(a, b Snapshot) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.StartCode, b.StartCode))
	})
	return found
}

// Live lists the servers that are not dead.
func (ro *Roster) Live() []Snapshot { return ro.List(func(s Snapshot) bool { return !s.Dead() }) }

// Eligible lists the servers of a group that are fit to be given regions.
func (ro *Roster) Eligible(group string) []Snapshot {
	return slices.DeleteFunc(ro.Sound(group), func(s Snapshot) bool { return s.Draining })
}

// Sound is Eligible with those that are draining.
func (ro *Roster) Sound(group string) []Snapshot {
	return ro.List(func(s Snapshot) bool {
		return s.Group == group && !s.Dead() && s.sound(time.Now()) && s.hungUp.IsZero() && (!s.RowStore || !ro.unreachable.Contains(s.Name))
	})
}

// Candidates lists the eligible servers or, if there are none, any live server of the group.
func (ro *Roster) Candidates(group string) []Snapshot {
	if eligible := ro.Eligible(group); len(eligible) > 0 {
		return eligible
	}
	return ro.List(func(s Snapshot) bool { return s.Group == group && !s.Dead() && s.Polled })
}

// Named returns the live server that a user means.
func (ro *Roster) Named(name string) (Snapshot, error) {
	found := ro.List(func(s Snapshot) bool { return s.Name == name && !s.Dead() })
	if len(found) == 0 {
		return Snapshot{}, region.Errorf(region.ErrInvalid, "no live region server is named %s; `rootmeta status` lists them", region.Escape(name))
	}
	return found[len(found)-1], nil
}

// Expect counts regions of a table that a server is about to be given, until it next reports.
func (ro *Roster) Expect(s *Server, table string, n int) {
	ro.update(s, func(status *Status) {
		regions := map[string]int{}
		maps.Copy(regions, status.Load.Regions)
		regions[table] += n
		status.Load.Regions, status.Load.Total = regions, status.Load.Total+n
	})
}

// SetDraining journals whether regions are to be kept off a server.
func (ro *Roster) SetDraining(s *Server, draining bool) (changed bool, err error) {
	ro.update(s, func(status *Status) { changed, status.Draining = status.Draining != draining, draining })
	return changed, ro.save(s)
}

// save journals a server as it stands now, unless it has been forgotten.
func (ro *Roster) save(s *Server) error {
	if err := s.saving.Acquire(ro.workers.Context(), 1); err != nil {
		return err
	}
	defer s.saving.Release(1)
	if ro.Get(s.StartCode) == nil {
		return nil
	}
	return ro.state.Commit(ro.state.Servers.Put(s.key(), s.record(ro.StatusOf(s))))
}

// Forget drops a dead server that nothing names any more. It fails only as the term ends.
func (ro *Roster) Forget(s *Server) error {
	if err := s.saving.Acquire(ro.workers.Context(), 1); err != nil {
		return err
	}
	defer s.saving.Release(1)
	err := ro.state.Commit(ro.state.Servers.Delete(s.key()))
	ro.mu.Lock()
	defer ro.mu.Unlock()
	delete(ro.servers, s.StartCode)
	return err
}
