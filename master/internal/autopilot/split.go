package autopilot

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/planner"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// SplitEvery is the time between rounds of a [Splitter].
const SplitEvery = 250 * time.Millisecond

const (
	maxSplits = 4 // at once
	// splitRetryAfter is how long a region is left alone after its split has failed.
	splitRetryAfter = 10 * time.Second
)

// Limits are the cluster's, and the means to find a table's own.
type Limits struct {
	Cluster  planner.Limits
	Settings *systable.Settings
}

// of returns false while the catalog has not been read.
func (l Limits) of(r region.Route) (planner.Limits, bool) {
	all, known := l.Settings.All()
	own := l.Cluster
	own.SplitBytes, own.SplitRate = cmp.Or(all[r.UID].GetSplitBytes(), own.SplitBytes), cmp.Or(all[r.UID].GetSplitRate(), own.SplitRate)
	return own, known || region.IsSystem(r.Table)
}

// A Splitter splits the regions that are past a limit, without waiting for a round of the balancer.
type Splitter struct {
	limits     Limits
	workers    *job.Workers
	pause      *Pause
	roster     *servers.Roster
	procedures *reshape.Procedures

	splits    *semaphore.Weighted
	splitting sync.Map // by epoch

	mu       sync.Mutex
	hotSince map[uint64]time.Time // by epoch
	// busy holds, by hash, when each region was last seen too busy to merge.
	busy map[string]time.Time
}

// NewSplitter returns one whose rounds must come one at a time.
func NewSplitter(limits Limits, workers *job.Workers, pause *Pause, roster *servers.Roster, procedures *reshape.Procedures) *Splitter {
	return &Splitter{limits: limits, workers: workers, pause: pause, roster: roster, procedures: procedures, splits: semaphore.NewWeighted(maxSplits), busy: map[string]time.Time{}}
}

type dueSplit struct {
	route region.Route
	step  planner.Step
}

// due returns the splits of the regions that servers report as too large, or as hot for long enough.
func (s *Splitter) due() (splits []dueSplit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stillHot := map[uint64]time.Time{}
	for _, server := range s.roster.Live() {
		for _, load := range server.Load.Loads {
			r := servers.Region(load)
			limits, known := s.limits.of(r.Route)
			if r.Rate >= limits.QuietRate() {
				s.busy[r.Route.Hash()] = time.Now()
			}
			var hotFor time.Duration
			if r.Rate > limits.SplitRate {
				stillHot[r.Route.Epoch] = cmp.Or(s.hotSince[r.Route.Epoch], time.Now())
				hotFor = time.Since(stillHot[r.Route.Epoch])
			}
			if step, due := limits.Split(r, hotFor); due && known {
				splits = append(splits, dueSplit{r.Route, step})
			}
		}
	}
	s.hotSince = stillHot
	maps.DeleteFunc(s.busy, func(_ string, seen time.Time) bool { return time.Since(seen) > s.limits.Cluster.MergeAfter })
	return splits
}

// latelyBusy reports whether a region has not been quiet for long enough to merge.
func (s *Splitter) latelyBusy(r region.Route) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.busy[r.Hash()].IsZero()
}

// Round starts the splits that are due.
func (s *Splitter) Round(context.Context) {
	for _, split := range s.due() {
		if _, already := s.splitting.Load(split.route.Epoch); already || s.pause.paused() || s.pause.holds.held(split.route.Table) || !s.splits.TryAcquire(1) {
			continue
		}
		s.splitting.Store(split.route.Epoch, true)
		s.workers.Go(func(ctx context.Context) {
			defer s.splitting.Delete(split.route.Epoch)
			var err error
			s.pause.unlessPaused("split", func(ctx context.Context) error {
				err = s.pause.unlessHeld(split.route.Table, func() error {
					return s.procedures.TrySplit(ctx, split.route, split.step.Key, split.step.Reason)
				})
				return inTable(split.route.Table, err)
			})
			if s.splits.Release(1); err != nil {
				_ = wait.Sleep(ctx, splitRetryAfter) // It is cut short only as the term ends.
			}
		})
	}
}
