package autopilot

import (
	"context"
	"maps"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// mergesConsidered bounds how many boundaries one round looks at.
const mergesConsidered = 16

func (a *Autopilot) noteLoad(route region.Route, load *wire.Load) {
	if load.GetRate() >= a.limits.QuietRate() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.busy[route.Hash()] = time.Now()
	}
}

// latelyBusy returns, by hash, the regions that have not been quiet for long enough to merge.
func (a *Autopilot) latelyBusy() map[string]time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.busy, func(_ string, seen time.Time) bool { return time.Since(seen) > a.limits.MergeAfter })
	return maps.Clone(a.busy)
}

// mergeQuiet considers the next few of the master's own boundaries.
func (a *Autopilot) mergeQuiet(ctx context.Context) (err error) {
	busy, considered := a.latelyBusy(), 0
	for key, boundary := range a.state.AutoBoundaries.Scan("", a.mergeCursor) {
		if considered == mergesConsidered || err != nil || a.pause.paused() {
			a.mergeCursor = key
			return err
		}
		if time.Since(time.UnixMilli(boundary.GetTime())) >= a.limits.MergeAfter {
			considered++
			err = inTable(boundary.GetTable(), a.mergeIfQuiet(ctx, boundary, busy))
		}
	}
	a.mergeCursor = ""
	return err
}

func (a *Autopilot) mergeIfQuiet(ctx context.Context, boundary *wire.SoftBoundary, busy map[string]time.Time) error {
	rows, err := a.tables.RowsAround(ctx, boundary.GetTable(), string(boundary.GetKey()))
	if err != nil || len(rows) < 2 || !busy[rows[0].Hash()].IsZero() || !busy[rows[1].Hash()].IsZero() {
		return err
	}
	loads, err := a.roster.Measure(ctx, rows...)
	if err != nil || !a.limits.WorthMerging(loads[0], loads[1]) {
		return err
	}
	return a.procedures.TryMerge(ctx, rows, "both were small and idle")
}
