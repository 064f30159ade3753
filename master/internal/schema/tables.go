// Package schema creates and drops what the catalog names: tables, views, databases, and users with their grants.
package schema

import (
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// Tables creates and drops tables.
type Tables struct {
	state      *state.State
	store      store.Store
	locks      *keylock.Locks
	roster     *servers.Roster
	system     *systable.Tables
	procedures *reshape.Procedures
	settings   *systable.Settings
	automatic  *systable.Boundaries
}

// NewTables registers the procedures that create and drop.
func NewTables(st *state.State, s store.Store, locks *keylock.Locks, roster *servers.Roster, system *systable.Tables, procedures *reshape.Procedures,
	settings *systable.Settings, boundaries *systable.Boundaries,
) *Tables {
	t := &Tables{state: st, store: s, locks: locks, roster: roster, system: system, procedures: procedures, settings: settings, automatic: boundaries}
	nameLocks := func(p *reshape.Procedure) []*keylock.Lock { return keylock.ToCreateOrDrop(p.Table) }
	procedures.Register(change.Create, reshape.Kind{Locks: nameLocks, Finish: t.finishCreate, Reserve: t.reserveCreated})
	procedures.Register(change.Drop, reshape.Kind{Locks: nameLocks, Finish: t.finishDrop, Reserve: func(_ *reshape.Procedure, c *reshape.Reservations) { c.Rows = nil }})
	return t
}

const bootstrapPrefix = "bootstrap-"

// Bootstrap journals, in a new cluster, the procedures that create the system tables. Once they are
// resumed, each waits for the level above it.
func (t *Tables) Bootstrap() (isNew bool, err error) {
	if t.state.Bootstrapped.IsSet() {
		return false, nil
	}
	edits := []state.Edit{t.state.Bootstrapped.Set(true)}
	for _, first := range root.Bootstrap() {
		id := bootstrapPrefix + first.UID
		if !region.IsIndex(first.Table) {
			first.ID = t.state.Counters.RegionID(first.Table, time.Now())
		}
		edits = append(edits, t.state.Procedures.Put(id, &wire.ProcedureRecord{
			Id: id, Kind: string(change.Create), Table: first.Table, Uid: first.UID, RegionId: first.ID,
			Total: 1, Started: time.Now().UnixMilli(), Reason: "new cluster",
		}))
	}
	return true, t.state.Commit(edits...)
}

// Bootstrapping reports whether a system table is still being created.
func (t *Tables) Bootstrapping() bool {
	return slices.ContainsFunc(root.Bootstrap(), func(first region.Region) bool { return t.state.Procedures.Has(bootstrapPrefix + first.UID) })
}

// AnyInGroup reports whether a group has a table.
func (t *Tables) AnyInGroup(ctx context.Context, group string) (bool, error) {
	for row, err := range t.system.Scan(ctx, region.CatalogTable, catalog.Entries("")) {
		if e, _ := catalog.Decode(row.Key, row.Columns); err != nil || e.Group == group {
			return err == nil, err
		}
	}
	return false, nil
}

// CheckRowStore refuses a table that is to have files, unless row-store servers have joined its group.
func (t *Tables) CheckRowStore(table, group string, live bool) error {
	switch {
	case group == "":
		return nil
	case !t.roster.KeepsRows(group) || live && len(t.roster.Candidates(group)) == 0:
		return region.Errorf(region.ErrInvalid, "table %s needs a row-store server in group %s: start its program, or `rootmeta regionserver --group %[2]s`", table, group)
	}
	return nil
}
