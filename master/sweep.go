package master

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/shard"
	"github.com/rootmeta/rootmeta/internal/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	sweepEvery   = time.Second
	sweepsARound = 32
	sweepTimeout = 30 * time.Second
	// A retired shard whose chunks are still in use is looked at less and less often, down to
	// lastSweepWait; and past restAfter, only if the cluster has been used since.
	lastSweepWait = 10 * time.Minute
	restAfter     = 30 * time.Second
	// mostSuccessors bounds the live regions whose images one sweep reads.
	mostSuccessors = 100_000
	// outcomeLife is for how long a caller can still learn how its procedure ended.
	outcomeLife = 10 * time.Minute
)

type sweepPlan struct {
	last time.Time
	wait time.Duration
}

func (p sweepPlan) due(used time.Time) bool {
	return time.Since(p.last) >= p.wait && (p.wait <= restAfter || used.After(p.last.Add(-restAfter)))
}

// sweep deletes what is no longer needed: the files of retired shards, and old outcomes.
func (r *reign) sweep() {
	plans := map[string]sweepPlan{}
	var used time.Time
	for epoch := uint64(0); wait.Sleep(r.ctx, sweepEvery) == nil; {
		if now := r.counters.drawn().GetEpoch(); now != epoch || r.inUse() {
			used, epoch = time.Now(), now
		}
		e, swept, kept := &edit{}, 0, map[string]sweepPlan{}
		for key := range withPrefix(r.state.frozen(), keyRetired, "") {
			plan := plans[key]
			if swept < sweepsARound && plan.due(used) {
				swept++
				plan = sweepPlan{time.Now(), min(max(2*plan.wait, sweepEvery), lastSweepWait)}
				if r.sweepShard(key) {
					e.delete(key)
				}
			}
			kept[key] = plan
		}
		plans = kept
		for key, outcome := range records[wire.Outcome](r.state, keyOutcome, "") {
			if r.clock.since(outcome.GetTime()) > outcomeLife {
				e.delete(key)
			}
		}
		if len(e.entry.GetDelete()) > 0 && r.commit(e) != nil {
			return
		}
	}
}

// inUse reports whether any table takes requests, beyond those that servers make of the index by themselves.
func (r *reign) inUse() bool {
	busy := func(load *wire.Load) bool { return load.GetRate() > 0 && !region.IsIndex(load.GetRoute().GetTable()) }
	return slices.ContainsFunc(r.roster.live(), func(s sighting) bool { return slices.ContainsFunc(s.loads, busy) })
}

// sweepShard deletes the files of a retired shard that no live region names, and reports whether
// only fences are left. Under the range's lock the live regions stay as they are, and each has its image.
func (r *reign) sweepShard(key string) (finished bool) {
	var stored wire.Route
	if !r.state.get(key, &stored) {
		return false
	}
	retired := rpc.Route(&stored).Region
	ctx, cancel := context.WithTimeout(r.ctx, sweepTimeout)
	defer cancel()
	rows, err := r.rowsOver(ctx, retired.Table, retired.Range, mostSuccessors)
	if err != nil || !succeed(rows, retired) {
		return false
	}
	live, release, err := r.takeUnchanged(ctx, rows)
	if err != nil {
		return false
	}
	defer release()
	if len(live) < len(rows) || slices.ContainsFunc(live, func(route region.Route) bool { return r.state.has(heirKey(route)) }) {
		return false
	}
	regions := make([]region.Region, len(live))
	for i, route := range live {
		regions[i] = route.Region
	}
	finished, err = shard.Sweep(ctx, r.store, retired, regions)
	if err != nil && r.ctx.Err() == nil {
		r.log.Warn("cannot sweep a retired shard", "table", retired.Table, "shard", strings.TrimPrefix(key, keyRetired), "error", err)
	}
	return finished
}

// succeed reports whether rows are the whole of what has replaced a region: nothing is deleted on a partial listing.
func succeed(rows []region.Route, retired region.Region) bool {
	for i, row := range rows {
		if row.UID != retired.UID || row.ID <= retired.ID || (i > 0 && rows[i-1].End != row.Start) {
			return false
		}
	}
	return len(rows) > 0 && extent(rows).Intersect(retired.Range) == retired.Range
}
