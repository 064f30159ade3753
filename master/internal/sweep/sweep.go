// Package sweep deletes the files of retired shards, once no live region names them.
package sweep

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/tiling"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// Every is the time between rounds.
const Every = time.Second

const (
	timeout = 30 * time.Second // for one shard
	// maxSuccessors bounds the live regions whose images one sweep reads.
	maxSuccessors = 100_000
)

// A Sweeper goes through the retired shards that the state lists.
type Sweeper struct {
	state  *state.State
	store  store.Store
	locks  *keylock.Locks
	roster *servers.Roster
	tables *systable.Tables
	log    *slog.Logger

	schedule schedule
	// used is when a table last took requests, or the epoch last moved.
	used  time.Time
	epoch uint64
}

// New returns a sweeper, whose rounds must come one at a time.
func New(st *state.State, s store.Store, locks *keylock.Locks, roster *servers.Roster, tables *systable.Tables, log *slog.Logger) *Sweeper {
	return &Sweeper{state: st, store: s, locks: locks, roster: roster, tables: tables, log: log}
}

// Round sweeps the shards whose turn it is.
func (s *Sweeper) Round(ctx context.Context) {
	if epoch := s.state.Counters.Drawn().GetEpoch(); epoch != s.epoch || s.inUse() {
		s.used, s.epoch = time.Now(), epoch
	}
	kept := schedule{}
	for key := range s.state.Retired.Keys() {
		kept[key] = s.schedule[key]
	}
	s.schedule = kept
	var swept []state.Edit
	for _, key := range s.schedule.take(s.used) {
		if s.sweep(ctx, key) {
			swept = append(swept, s.state.Retired.Delete(key))
		}
	}
	if len(swept) > 0 {
		_ = s.state.Commit(swept...) // It fails only as the term ends.
	}
}

// inUse reports whether any table takes requests, beyond those that servers make of the index by themselves.
func (s *Sweeper) inUse() bool {
	busy := func(load *wire.Load) bool { return load.GetRate() > 0 && !region.IsIndex(load.GetRoute().GetTable()) }
	return slices.ContainsFunc(s.roster.Live(), func(s servers.Snapshot) bool { return slices.ContainsFunc(s.Load.Loads, busy) })
}

// sweep deletes the files of a retired shard that no live region names, and reports whether
// only fences are left. Under the range's lock the live regions stay as they are, and each has its image.
func (s *Sweeper) sweep(term context.Context, key string) (finished bool) {
	stored, found := s.state.Retired.Get(key)
	if !found {
		return false
	}
	retired := rpc.Route(stored).Region
	ctx, cancel := context.WithTimeout(term, timeout)
	defer cancel()
	rows, err := s.tables.RowsOver(ctx, retired.Table, retired.Range, maxSuccessors)
	if err != nil || !succeed(rows, retired) {
		return false
	}
	unopened := func(route region.Route) bool { return s.state.Predecessors.Has(state.RegionKey(route)) }
	_ = reshape.WithUnchanged(ctx, s.locks, s.tables, rows, func(live []region.Route) error { // The shard will have another turn.
		if len(live) < len(rows) || slices.ContainsFunc(live, unopened) {
			return nil
		}
		regions := make([]region.Region, len(live))
		for i, route := range live {
			regions[i] = route.Region
		}
		if finished, err = shard.Sweep(ctx, s.store, retired, regions); err != nil && term.Err() == nil {
			s.log.Warn("cannot sweep a retired shard", "table", retired.Table, "shard", key, "error", err)
		}
		return nil
	})
	return finished
}

// succeed reports whether rows are the whole of what has replaced a region: nothing is deleted on a partial listing.
func succeed(rows []region.Route, retired region.Region) bool {
	foreign := func(row region.Route) bool { return row.UID != retired.UID || row.ID <= retired.ID }
	return tiling.Covers(rows, retired.Range) && !slices.ContainsFunc(rows, foreign)
}
