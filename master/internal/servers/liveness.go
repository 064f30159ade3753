package servers

import (
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/member/probe"
	"github.com/rootmeta/rootmeta/internal/route/followers"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

const (
	watchEvery = 100 * time.Millisecond
	// A master whose rounds are this far apart has been held up itself.
	stalledAfter = watchEvery + 500*time.Millisecond
	// expectFor is how long a server that has just joined, or that a new master knows of, may take to call.
	expectFor = time.Second
	// Suspicions become verdicts at this rate, so that a fault of the master's own cannot empty the cluster at once.
	suspicionEvery, suspicionBurst = time.Second, 3
	// blameAfter is for how long a server may have trouble with the store before a peer is asked.
	blameAfter = 2 * time.Second
)

// A Detector judges which servers are dead, and which are about to call.
type Detector struct {
	roster      *Roster
	coordinator coord.Coordinator
	pool        *rpc.Pool
	busy        func() bool
	began       time.Time
	suspicions  *rate.Limiter
}

// NewDetector returns a detector for a term that begins now. Busy says whether the master has a job running.
func NewDetector(roster *Roster, coordinator coord.Coordinator, pool *rpc.Pool, busy func() bool) *Detector {
	return &Detector{
		roster: roster, coordinator: coordinator, pool: pool, busy: busy, began: time.Now(),
		suspicions: rate.NewLimiter(rate.Every(suspicionEvery), suspicionBurst),
	}
}

// Run declares servers dead, as [verdict] and [suspicion] say, until ctx ends.
func (d *Detector) Run(ctx context.Context) {
	for last := time.Now(); ; {
		doubted := d.roster.doubted.Next()
		now := time.Now()
		if now.Sub(last) > stalledAfter {
			d.forgive(now)
		} else {
			d.judge(now)
		}
		if last = now; wait.For(ctx, doubted, watchEvery) != nil {
			return
		}
	}
}

// forgive starts every count again, since the silence was this master's own.
func (d *Detector) forgive(now time.Time) {
	for _, s := range d.roster.Live() {
		d.roster.update(s.Server, func(status *Status) {
			if status.heard = now; status.reach == probe.Unreachable || status.reach == probe.CutOff {
				status.reach = probe.Unknown
			}
		})
	}
}

func (d *Detector) judge(now time.Time) {
	view, _ := d.coordinator.View()
	registered := map[string]bool{}
	for _, m := range view.Members {
		registered[m.Server] = true
	}
	live, busy := d.roster.Live(), d.busy()
	sound := slices.DeleteFunc(slices.Clone(live), func(s Snapshot) bool { return !s.sound(now) })
	witnesses := witnessesOf(sound, view)
	for _, s := range live {
		peer := slices.IndexFunc(sound, func(p Snapshot) bool {
			return p.Group == s.Group && p.Server != s.Server && now.Sub(p.troubled) > blameAfter && p.reach != probe.Unreachable
		})
		at := situation{now: now, silence: now.Sub(s.heard), expired: view.Connected && !registered[s.Name], busy: busy, peerServes: peer >= 0}
		why := verdict(s, at)
		if suspected := suspicion(s, at); why == "" && suspected != "" && !mostlySuspect(live, s.Group, now) && d.suspicions.Allow() {
			why = suspected
		}
		switch {
		case why != "":
			d.roster.declareDead(s.Server, why, true)
		case s.RowStore && !s.examining && s.due(now):
			d.roster.update(s.Server, func(status *Status) { status.examining = true })
			d.roster.workers.Go(func(ctx context.Context) { d.examine(ctx, s.Server, witnesses) })
		case at.lasted(s.faultSince, blameAfter) && !s.blaming && s.Load.Total > 0 && peer >= 0:
			d.roster.update(s.Server, func(status *Status) { status.blaming = true })
			d.roster.workers.Go(func(ctx context.Context) { d.blame(ctx, s.Server, sound[peer].Server) })
		}
	}
}

// witnessesOf returns who can be asked about a suspect: the built-in servers that are well, and the standbys.
func witnessesOf(sound []Snapshot, view coord.View) []string {
	witnesses := slices.DeleteFunc(view.Masters(), func(master string) bool { return master == view.Master })
	for _, s := range sound {
		if s.RowStore {
			witnesses = append(witnesses, s.Name)
		}
	}
	return witnesses
}

// Expecting reports whether a server of the group should call at any moment. Placement waits for
// it, so that the first to call does not get everything.
func (d *Detector) Expecting(group string) bool {
	known := map[string]bool{} // to have called, or to be gone from its port
	for _, s := range d.roster.List(func(Snapshot) bool { return true }) {
		if s.Group == group && !s.Dead() && !s.Polled && time.Since(s.heard) < expectFor {
			return true
		}
		known[s.Name] = s.Polled && !s.Dead() || s.reach == probe.Refuses
	}
	view, _ := d.coordinator.View()
	return group == "" && time.Since(d.began) < expectFor && slices.ContainsFunc(view.IndexServers(), func(name string) bool { return !known[name] })
}

// FollowerOf returns who has a warm copy of a region of the index.
func (d *Detector) FollowerOf(route region.Route) string {
	view, _ := d.coordinator.View()
	return followers.Of(route, view.IndexServers(), view.Zones())
}
