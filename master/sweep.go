package master

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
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

// sweepPlans has a plan for each retired shard, by its key.
type sweepPlans map[string]sweepPlan

// take returns the shards for one round, and plans their next turns. Those that have waited longest
// come first, and equals at random: in any fixed order, shards whose chunks are still in use would
// take every turn of a short reign.
func (plans sweepPlans) take(used time.Time) (keys []string) {
	for key, plan := range plans {
		if plan.due(used) {
			keys = append(keys, key)
		}
	}
	rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	slices.SortFunc(keys, func(a, b string) int { return plans[a].last.Compare(plans[b].last) })
	keys = keys[:min(len(keys), sweepsARound)]
	for _, key := range keys {
		plans[key] = sweepPlan{time.Now(), min(max(2*plans[key].wait, sweepEvery), lastSweepWait)}
	}
	return keys
}

// sweep deletes what is no longer needed: the files of retired shards, and old outcomes.
func (r *reign) sweep() {
	plans := sweepPlans{}
	var used time.Time
	for epoch := uint64(0); wait.Sleep(r.ctx, sweepEvery) == nil; {
		if now := r.counters.drawn().GetEpoch(); now != epoch || r.inUse() {
			used, epoch = time.Now(), now
		}
		e, kept := &edit{}, sweepPlans{}
		for key := range withPrefix(r.state.frozen(), keyRetired, "") {
			kept[key] = plans[key]
		}
		plans = kept
		for _, key := range plans.take(used) {
			if r.sweepShard(key) {
				e.delete(key)
			}
		}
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
