// Package sweep deletes the files of retired shards, once no live region names them.
package sweep

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/engine/wakeup"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// Every is the time between rounds.
const Every = time.Second

const (
	timeout  = 30 * time.Second // for one listing of the index, or one shard
	maxHints = 4096
	// maxSuccessors bounds the live regions whose images one sweep reads.
	maxSuccessors = 100_000
)

// A Sweeper goes through the retired shards that the state and the archive list.
type Sweeper struct {
	state  *state.State
	store  store.Store
	roster *servers.Roster
	tables *systable.Tables
	log    *slog.Logger

	hints    chan string
	schedule schedule
	// used is when a table last took requests, or the epoch last moved.
	used  time.Time
	epoch uint64

	recalled map[string]region.Route // from the archive
	rotation string                  // the key there that is next
	rotated  time.Time
}

// New returns a sweeper, whose rounds must come one at a time.
func New(st *state.State, s store.Store, roster *servers.Roster, tables *systable.Tables, log *slog.Logger) *Sweeper {
	return &Sweeper{state: st, store: s, roster: roster, tables: tables, log: log, hints: make(chan string, maxHints), recalled: map[string]region.Route{}}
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
	maps.DeleteFunc(s.recalled, func(key string, _ region.Route) bool { return s.schedule[key].wait > restAfter })
	for key := range s.recalled {
		kept[key] = s.schedule[key]
	}
	s.schedule = kept
	s.recall(ctx)
	var due []region.Route
	for _, key := range s.schedule.take(s.used) {
		if stored, found := s.state.Retired.Get(key); found {
			due = append(due, rpc.Route(stored))
		} else if r, found := s.recalled[key]; found {
			due = append(due, r)
		}
	}
	pass := shard.NewSweep(s.store)
	for _, group := range tiling.Groups(due) { // One listing of the index does for each.
		if s.forget(ctx, s.sweep(ctx, pass, group)) != nil {
			return // The term has ended.
		}
	}
	s.archive(ctx)
}

// forget crosses off shards that are finished.
func (s *Sweeper) forget(ctx context.Context, keys []string) error {
	var edits []state.Edit
	var archived []string
	for _, key := range keys {
		if s.state.Retired.Has(key) {
			edits = append(edits, s.state.Retired.Delete(key))
		}
		if _, found := s.recalled[key]; found {
			archived = append(archived, key)
			delete(s.recalled, key)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, archiveTimeout)
	defer cancel()
	if _ = s.tables.Archive().Remove(ctx, archived); len(edits) == 0 { // The rotation finds them finished again.
		return nil
	}
	return s.state.Commit(edits...)
}

// Hint says that some chunks of retired shards, by their keys, may no longer be needed. It does not wait.
func (s *Sweeper) Hint(keys []string) {
	for _, key := range keys[:min(len(keys), maxHints)] {
		select {
		case s.hints <- key:
		default: // The shard has its turn later.
		}
	}
}

// inUse reports whether any table takes requests, beyond those that nodes make of the index and the catalog by themselves.
func (s *Sweeper) inUse() bool {
	busy := func(load *wire.Load) bool {
		table := load.GetRoute().GetTable()
		return load.GetRate() > 0 && !region.IsIndex(table) && table != region.CatalogTable
	}
	return slices.ContainsFunc(s.roster.Live(), func(s servers.Snapshot) bool { return slices.ContainsFunc(s.Load.Loads, busy) })
}

// sweep deletes the files of some retired shards that no live region names, and returns the keys of
// those which are finished. The others will have another turn.
func (s *Sweeper) sweep(term context.Context, pass *shard.Sweep, group []region.Route) (swept []string) {
	ctx, cancel := context.WithTimeout(term, timeout)
	defer cancel()
	rows, err := s.tables.RowsOver(ctx, group[0].Table, tiling.Hull(group), maxSuccessors)
	if err != nil {
		return nil
	}
	regions, unopened := make([]region.Region, len(rows)), make([]bool, len(rows))
	for i, row := range rows {
		regions[i], unopened[i] = row.Region, row.Server == "" && s.state.Predecessors.Has(state.RegionKey(row))
	}
	for _, retired := range group {
		from := sort.Search(len(rows), func(i int) bool { return rows[i].End == "" || rows[i].End > retired.Start })
		to := sort.Search(len(rows), func(i int) bool { return retired.End != "" && rows[i].Start >= retired.End })
		if from >= to || !succeed(regions[from:to], retired.Region) || slices.Contains(unopened[from:to], true) {
			continue
		}
		ctx, cancel := context.WithTimeout(term, timeout)
		finished, err := pass.Shard(ctx, retired.Region, regions[from:to], s.state.ClosedByAll(retired.Region))
		if finished {
			err = wakeup.Forget(ctx, s.store, retired.UID, retired.Hash())
		}
		if cancel(); finished && err == nil {
			swept = append(swept, state.RegionKey(retired))
		} else if err != nil && term.Err() == nil {
			s.log.Warn("cannot sweep a retired shard", "table", retired.Table, "shard", state.RegionKey(retired), "error", err)
		}
	}
	return swept
}

// succeed reports whether rows are the whole of what has replaced a region: nothing is deleted on a partial listing.
func succeed(rows []region.Region, retired region.Region) bool {
	foreign := func(row region.Region) bool { return row.UID != retired.UID || row.ID <= retired.ID }
	return tiling.Covers(rows, retired.Range) && !slices.ContainsFunc(rows, foreign)
}
