package autopilot

import (
	"cmp"
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/master/internal/policy"
	"github.com/rootmeta/rootmeta/region"
)

// SplitEvery is the time between rounds of [Autopilot.Split].
const SplitEvery = 250 * time.Millisecond

const (
	maxSplits = 4 // at once
	// splitRetryAfter is how long a region is left alone after its split has failed.
	splitRetryAfter = 10 * time.Second
)

// Split starts to split the regions that servers report as too large, or as hot for long enough.
func (a *Autopilot) Split(context.Context) {
	stillHot := map[uint64]time.Time{}
	for _, s := range a.roster.Live() {
		for _, load := range s.Load.Loads {
			route := rpc.Route(load.GetRoute())
			a.noteLoad(route, load)
			var hotFor time.Duration
			if load.GetRate() > a.limits.SplitRate {
				stillHot[route.Epoch] = cmp.Or(a.hotSince[route.Epoch], time.Now())
				hotFor = time.Since(stillHot[route.Epoch])
			}
			if reason, key := a.limits.SplitReason(load, hotFor); reason != "" && !a.pause.paused() {
				a.startSplit(route, key, reason)
			}
		}
	}
	a.hotSince = stillHot
}

func (a *Autopilot) startSplit(route region.Route, key, reason string) {
	if _, already := a.splitting.Load(route.Epoch); already || !a.splits.TryAcquire(1) {
		return
	}
	a.splitting.Store(route.Epoch, true)
	a.workers.Go(func(ctx context.Context) {
		defer a.splitting.Delete(route.Epoch)
		failed := a.splitReported(route, key, reason)
		if a.splits.Release(1); failed {
			_ = wait.Sleep(ctx, splitRetryAfter) // It is cut short only as the term ends.
		}
	})
}

// splitReported splits a region at a key from its server, which is not taken on trust.
func (a *Autopilot) splitReported(route region.Route, key, reason string) (failed bool) {
	key, err := policy.BoundaryAt(route.Table, key)
	if err != nil || key == route.Start || !route.Contains(key) || region.CheckKey(route.Table, key) != nil {
		return true
	}
	a.pause.unlessPaused("split", func(ctx context.Context) error {
		err = a.procedures.TrySplit(ctx, route, key, reason)
		return inTable(route.Table, err)
	})
	return err != nil
}
