package servers

import (
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

const (
	watchEvery = 100 * time.Millisecond
	// A server that has not called for quietAfter has its port tried; after silentAfter it is given nothing new.
	quietAfter   = pollWait + watchEvery
	silentAfter  = 3 * pollWait
	probeTimeout = time.Second
	// expectFor is how long a server that has just joined, or that a new master knows of, may take to call.
	expectFor = time.Second
)

// A Detector judges which servers are dead, and which are about to call.
type Detector struct {
	roster      *Roster
	coordinator coord.Coordinator
	pool        *rpc.Pool
	busy        func() bool
	began       time.Time
}

// NewDetector returns a detector for a term that begins now. Busy says whether the master has a job running.
func NewDetector(roster *Roster, coordinator coord.Coordinator, pool *rpc.Pool, busy func() bool) *Detector {
	return &Detector{roster: roster, coordinator: coordinator, pool: pool, busy: busy, began: time.Now()}
}

// Run declares servers dead, as [verdict] and their ports say, until ctx ends.
func (d *Detector) Run(ctx context.Context) {
	ro := d.roster
	for last := time.Now(); wait.For(ctx, ro.Changed(), watchEvery) == nil; last = time.Now() {
		view, _ := d.coordinator.View()
		busy := d.busy()
		wasPaused := time.Since(last) > silentAfter
		for _, s := range ro.Live() {
			if wasPaused { // The silence was this master's own.
				ro.update(s.Server, func(status *Status) { status.heard = time.Now() })
				continue
			}
			silence := time.Since(s.heard)
			if why := verdict(s, silence, view, busy); why != "" {
				ro.declareDead(s.Server, why, true)
			} else if s.RowStore && !s.probing && (s.hungUp || !s.Polled || silence > quietAfter) {
				ro.update(s.Server, func(status *Status) { status.probing = true })
				ro.workers.Go(func(ctx context.Context) { d.probe(ctx, s.Server) })
			}
		}
	}
}

// verdict returns why a server should be taken for dead, if it should. A built-in server that has
// lost only ZooKeeper, or only a master with nothing to tell it, goes on serving.
func verdict(s Snapshot, silence time.Duration, view coord.View, busy bool) string {
	registered := slices.ContainsFunc(view.Members, func(m coord.Member) bool { return m.Server == s.Name })
	switch {
	case s.lapsed > s.session:
		return "it cannot renew its lease"
	case !s.RowStore && silence > s.session:
		return "its heartbeats have stopped"
	case s.RowStore && silence > silentAfter && view.Connected && !registered:
		return "its session has ended"
	case !s.RowStore || silence <= 2*s.session:
	case !s.mailbox.empty():
		return "it does not take commands"
	case s.unanswered.After(s.heard):
		return "it does not answer the master's calls"
	case busy && mayHoldSystemRegion(s):
		// Jobs look up routes and read the catalog as any client does, which notes no unanswered call.
		return "changes wait for the system tables that it may hold"
	}
	return ""
}

func mayHoldSystemRegion(s Snapshot) bool {
	regions := s.Load.Regions
	return s.Group == "" && !s.Polled || regions[region.RootTable]+regions[region.MetaTable]+regions[region.CatalogTable] > 0
}

func (d *Detector) probe(ctx context.Context, s *Server) {
	defer d.roster.update(s, func(status *Status) { status.probing = false })
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if d.pool.Refuses(ctx, s.Name) {
		d.roster.declareDead(s, "its port refuses connections", true)
	}
}

// Expecting reports whether a server of the group should call at any moment. Placement waits for
// it, so that the first to call does not get everything.
func (d *Detector) Expecting(group string) bool {
	polled := map[string]bool{}
	for _, s := range d.roster.Live() {
		if s.Group == group && !s.Polled && time.Since(s.heard) < expectFor {
			return true
		}
		polled[s.Name] = s.Polled
	}
	return group == "" && time.Since(d.began) < expectFor && slices.ContainsFunc(d.Registered(), func(name string) bool { return !polled[name] })
}

// Registered returns the built-in region servers that the coordinator knows.
func (d *Detector) Registered() []string {
	view, _ := d.coordinator.View()
	return view.Servers(coord.RoleRegionServer)
}
