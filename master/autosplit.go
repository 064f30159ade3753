package master

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	splitEvery = 250 * time.Millisecond
	mostSplits = 4 // at once
	// splitRetryAfter is how long a region is left alone after its split has failed.
	splitRetryAfter = 10 * time.Second
)

// splitReason returns why and where a region should split, given for how long it has been hot.
func (c Config) splitReason(load *wire.Load, hotFor time.Duration) (reason, key string) {
	table, sizeKey := load.GetRoute().GetTable(), string(load.GetSizeSplitKey())
	switch {
	case table == region.RootTable:
	case sizeKey != "" && load.GetBytes() > c.SplitBytes:
		return fmt.Sprintf("it holds %d bytes", load.GetBytes()), sizeKey
	case sizeKey != "" && table == region.MetaTable && load.GetRows() > c.MetaSplitRows:
		return fmt.Sprintf("it holds %d rows", load.GetRows()), sizeKey
	case len(load.GetRateSplitKey()) > 0 && hotFor >= 2*c.BalanceEvery:
		return fmt.Sprintf("it takes %.0f requests a second", load.GetRate()), string(load.GetRateSplitKey())
	}
	return "", ""
}

// splitAutomatically splits the regions that servers report as too large, or as hot for long enough.
func (r *reign) splitAutomatically() {
	var splitting sync.Map // by epoch
	slots := make(wait.Semaphore, mostSplits)
	hotSince := map[uint64]time.Time{} // by epoch
	for wait.Sleep(r.ctx, splitEvery) == nil {
		stillHot := map[uint64]time.Time{}
		for _, s := range r.roster.live() {
			for _, load := range s.loads {
				route := rpc.Route(load.GetRoute())
				r.noteLoad(route, load)
				var hotFor time.Duration
				if load.GetRate() > r.config.SplitRate {
					since, ok := hotSince[route.Epoch]
					if !ok {
						since = time.Now()
					}
					stillHot[route.Epoch], hotFor = since, time.Since(since)
				}
				reason, key := r.config.splitReason(load, hotFor)
				if reason == "" || len(slots) == cap(slots) || !r.unpaused() {
					continue
				}
				if _, already := splitting.LoadOrStore(route.Epoch, true); !already {
					slots <- struct{}{} // Only this loop takes slots, and it has just seen a free one.
					r.spawn(func() {
						defer splitting.Delete(route.Epoch)
						failed := r.splitReported(route, key, reason)
						slots.Release()
						if failed {
							_ = wait.Sleep(r.ctx, splitRetryAfter) // It is cut short only as the reign ends.
						}
					})
				}
			}
		}
		hotSince = stillHot
	}
}

// splitReported splits a region at a key from its server, if it is still as reported and nothing else is changing it.
func (r *reign) splitReported(route region.Route, key, reason string) (failed bool) {
	key, err := boundaryAt(route.Table, key)
	if err != nil || key == route.Start || !route.Contains(key) || region.CheckKey(route.Table, key) != nil {
		return true
	}
	r.automatically("split", func(ctx context.Context) error {
		rows, release, err := r.takeUnchanged(ctx, []region.Route{route})
		if err == nil {
			defer release()
			if len(rows) > 0 && rows[0].Region == route.Region { // The key was checked only against the report.
				err = r.split(ctx, rows[0], key, reason)
			}
		}
		failed = err != nil
		return inTable(route.Table, err)
	})
	return failed
}
