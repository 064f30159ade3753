// Package rebuild makes the master's own state again from the rest of the store, when its shard is
// damaged, missing or an older copy, or when the whole store has gone back in time. No table loses a row by that.
//
// It believes nothing of the old state. Each counter jumps to the time, which no count can have
// reached. Every server that a row names is taken for dead, so the next term fences it, waits out its
// lease and places its regions afresh. A change that was in flight is found by what it left, and finished.
package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/salvage"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

const reason = "the master's own state was repaired"

// State replaces the master's shard, which is claimed up to term, and returns where its old files are.
// The pointer may be zero. No server's session timeout may be longer than session.
func State(ctx context.Context, s store.Store, term uint64, pointer root.Pointer, session time.Duration) (evidence string, err error) {
	witnessed, err := state.Witnessed(ctx, s)
	if err != nil {
		return "", err
	}
	left, err := shard.Salvage(ctx, s, state.Region(), store.NewMemory())
	if err != nil {
		return "", err
	}
	rewound := store.CheckRewound(ctx, s)
	if rewound != nil && !errors.Is(rewound, store.ErrRewound) {
		return "", rewound
	}
	term = max(term+1, uint64(max(time.Now().UnixMilli(), 0))) // Regions refuse the marks of a lower term than they have seen.
	err = shard.Replace(ctx, s, state.Region(), term, left.FreeID+witnessed, func() (shard.Contents, store.Store, error) {
		return state.Image(ctx, term, func(st *state.State) ([]state.Edit, error) {
			b := &builder{store: s, state: st, session: session, rewound: rewound != nil, dead: map[uint64]bool{}}
			return b.build(ctx, pointer)
		})
	})
	if err == nil && rewound != nil {
		err = s.Delete(ctx, store.Rewound)
	}
	return region.Escape(s.String()) + "/" + shard.Quarantine(state.Region(), term), err
}

// A builder gathers the edits that make the state from nothing.
type builder struct {
	store   store.Store
	state   *state.State
	session time.Duration
	rewound bool
	dead    map[uint64]bool // by start code
	edits   []state.Edit
}

func (b *builder) add(edits ...state.Edit) { b.edits = append(b.edits, edits...) }

func (b *builder) build(ctx context.Context, pointer root.Pointer) ([]state.Edit, error) {
	now := time.Now()
	micros, millis := uint64(max(now.UnixMicro(), 0)), uint64(max(now.UnixMilli(), 0))
	b.state.Counters.Raise(&wire.Counters{Epoch: max(micros, pointer.Epoch), Event: micros, Clock: millis, MetaId: millis})
	routes, entries, err := b.read(ctx)
	if err != nil {
		return nil, err
	}
	for _, first := range root.Bootstrap()[1:] {
		if len(routes[first.UID]) == 0 {
			return nil, region.Errorf(region.ErrDamaged, "the store has no route of %s; restore a savepoint into a new store", first.Table)
		}
		entries = append(entries, catalog.Entry{Name: first.Table, UID: first.UID, State: catalog.Ready})
	}
	if pointer.Server == "" { // Its server has no name now. It is fenced by the next claim, and refused when it calls.
		pointer = root.Pointer{Server: "unknown", StartCode: b.state.Counters.Stamp(now), Epoch: 1}
	}
	b.bury(pointer.Route())
	b.add(b.state.Bootstrapped.Set(true), b.state.Migrated.Set(true), b.state.Root.Put("", rpc.WireRoute(pointer.Route())))
	b.add(b.state.LastDeath.Put("", b.state.Counters.Drawn()))
	for _, table := range entries {
		if b.rewound { // Callers may hold versions that the store has lost. None of those is as high as the time.
			if err := shard.NoteLoss(ctx, b.store, table.UID, micros); err != nil {
				return nil, err
			}
		}
		if err := b.addTable(ctx, table, routes[table.UID]); err != nil {
			return nil, err
		}
	}
	return b.edits, nil
}

// read returns the rows of both indexes, by their table's uid, and the catalog's tables.
func (b *builder) read(ctx context.Context) (routes map[string][]region.Route, entries []catalog.Entry, err error) {
	routes = map[string][]region.Route{}
	for _, system := range root.Bootstrap() {
		if system.Table == region.HistoryTable {
			continue
		}
		var unreadable error
		damaged, err := salvage.Rows(ctx, b.store, system.UID, func(row rows.Row) {
			if region.IsIndex(system.Table) {
				r, err := meta.Decode(row.Key, row.Columns)
				routes[r.UID], unreadable = append(routes[r.UID], r), cmp.Or(unreadable, err)
				b.state.Counters.Raise(&wire.Counters{Epoch: r.Epoch, Clock: max(r.ID, r.StartCode), MetaId: r.ID})
				b.bury(r)
			} else if catalog.Entries("").Contains(row.Key) {
				e, err := catalog.Decode(row.Key, maps.Collect(row.Columns))
				if unreadable = cmp.Or(unreadable, err); !e.IsView() {
					entries = append(entries, e)
				}
			}
		})
		if len(damaged) > 0 {
			unreadable = region.Errorf(region.ErrDamaged, "%s is damaged too; put its files back, or restore a savepoint into a new store", damaged[0].Name())
		}
		if err = cmp.Or(err, unreadable); err != nil {
			return nil, nil, err
		}
	}
	return routes, entries, nil
}

// bury records that a route's server is dead.
func (b *builder) bury(r region.Route) {
	if r.Server != "" && !b.dead[r.StartCode] {
		b.dead[r.StartCode] = true
		b.add(b.state.Servers.Put(fmt.Sprint(r.StartCode), &wire.ServerRecord{
			Server: r.Server, Group: r.Group, StartCode: r.StartCode, SessionTimeoutMillis: uint64(b.session.Milliseconds()), Dead: true,
		}))
	}
}

func (b *builder) addProcedure(table catalog.Entry, kind change.Kind, c change.Change) {
	id := fmt.Sprint("rebuild-", len(b.edits))
	b.add(b.state.Procedures.Put(id, &wire.ProcedureRecord{
		Id: id, Kind: string(kind), Table: table.Name, Uid: table.UID, Group: table.Group, Change: c.Encode(),
		Progress: 1, Total: 1, Started: time.Now().UnixMilli(), Reason: reason,
	}))
}
