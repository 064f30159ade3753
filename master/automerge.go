package master

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// mergesConsidered bounds how many boundaries one round looks at.
const mergesConsidered = 16

// quietRate is the requests a second below which a region counts as idle.
func (c Config) quietRate() float64 { return c.SplitRate / 50 }

// worthMerging reports whether two neighbours are idle, and together so far below every limit
// that their successor would have to grow fourfold to split again.
func (c Config) worthMerging(left, right *wire.Load) bool {
	rows := left.GetRows() + right.GetRows()
	return left.GetError() == nil && right.GetError() == nil &&
		left.GetBytes()+right.GetBytes() <= c.SplitBytes/4 &&
		left.GetRate()+right.GetRate() < c.quietRate() &&
		(left.GetRoute().GetTable() != region.MetaTable || rows <= c.MetaSplitRows/4)
}

func (r *reign) noteLoad(route region.Route, load *wire.Load) {
	if load.GetRate() < r.config.quietRate() {
		return
	}
	r.auto.mu.Lock()
	defer r.auto.mu.Unlock()
	if r.auto.busy == nil {
		r.auto.busy = map[string]time.Time{}
	}
	r.auto.busy[route.Hash()] = time.Now()
}

// latelyBusy returns, by hash, the regions that have not been quiet for long enough to merge.
func (r *reign) latelyBusy() map[string]time.Time {
	r.auto.mu.Lock()
	defer r.auto.mu.Unlock()
	maps.DeleteFunc(r.auto.busy, func(_ string, seen time.Time) bool { return time.Since(seen) > r.config.MergeAfter })
	return maps.Clone(r.auto.busy)
}

// mergeQuiet considers the next few of the master's own boundaries, and returns where to go on from.
func (r *reign) mergeQuiet(ctx context.Context, cursor string) (next string, err error) {
	busy, considered := r.latelyBusy(), 0
	for key, soft := range records[wire.SoftBoundary](r.state, keySoft, cursor) {
		if considered == mergesConsidered || err != nil || !r.unpaused() {
			return strings.TrimPrefix(key, keySoft), err
		}
		if time.Since(time.UnixMilli(soft.GetTime())) >= r.config.MergeAfter {
			considered++
			err = inTable(soft.GetTable(), r.mergeIfQuiet(ctx, soft, busy))
		}
	}
	return "", err
}

func (r *reign) mergeIfQuiet(ctx context.Context, soft *wire.SoftBoundary, busy map[string]time.Time) error {
	rows, err := r.rowsAround(ctx, soft.GetTable(), string(soft.GetKey()))
	if err != nil || len(rows) < 2 || !busy[rows[0].Hash()].IsZero() || !busy[rows[1].Hash()].IsZero() {
		return err
	}
	loads, err := r.measure(ctx, rows)
	if err != nil || !r.config.worthMerging(loads[0], loads[1]) {
		return err
	}
	rows, release, err := r.takeUnchanged(ctx, rows)
	if err != nil {
		return err
	}
	defer release()
	if len(rows) < 2 || !r.state.has(softKey(rows[1])) { // A user may have just claimed the boundary.
		return nil
	}
	return r.ownJob(func(ctx context.Context) error { return r.merge(ctx, rows[0], rows[1], "both were small and idle") })
}
