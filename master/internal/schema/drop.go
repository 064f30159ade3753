package schema

import (
	"cmp"
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/engine/wakeup"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// Drop deletes a table, with its rows.
func (t *Tables) Drop(ctx context.Context, name string) error {
	release, err := t.locks.Acquire(ctx, keylock.ToCreateOrDrop(name)...)
	if err != nil {
		return err
	}
	defer release()
	entry, err := t.system.Table(ctx, name)
	if err != nil {
		return err
	}
	if settings, err := t.settings.Read(ctx, entry.UID); err != nil {
		return err
	} else if settings.GetProtect() {
		return region.Errorf(region.ErrConflict, "%s is protected; `rootmeta set %[1]s --protect=false` lets it be dropped", name)
	}
	p := reshape.NewProcedure(ctx, change.Drop, name, "requested")
	p.Uid, p.Group = entry.UID, entry.Group
	for _, s := range t.roster.Live() {
		p.Total += uint64(s.Load.Regions[name])
	}
	return t.procedures.Begin(ctx, p)
}

func (t *Tables) finishDrop(ctx context.Context, p *reshape.Procedure) error {
	p.Show()
	if err := t.system.PutEntry(ctx, catalog.Entry{Name: p.Table, UID: p.Uid, Group: p.Group, State: catalog.Dropping}); err != nil {
		return err
	}
	if err := t.dropRegions(ctx, p); err != nil {
		return err
	}
	// A server that was cut off may still hold a claim, so the shards are fenced as they are emptied.
	fence := t.state.Counters.Epochs(1)
	if err := t.procedures.Save(p); err != nil {
		return err
	}
	if err := job.RetryUntilDone(ctx, func() error {
		return errors.Join(t.noteDeath(ctx, p), wakeup.Drop(ctx, t.store, p.Uid), shard.Drop(ctx, t.store, p.Uid, fence, t.state.ClosedByAll))
	}); err != nil {
		return err
	}
	if err := job.RetryUntilDone(ctx, func() error { return cmp.Or(t.automatic.Drop(ctx, p.Uid), t.system.Archive().Drop(ctx, p.Uid)) }); err != nil {
		return err
	}
	if err := t.system.WriteRows(ctx, region.CatalogTable, systable.DeleteRow(catalog.SettingsKey(p.Uid)), systable.DeleteRow(catalog.Key(p.Table))); err != nil {
		return err
	}
	if all, _ := t.settings.All(); all[p.Uid] != nil {
		t.settings.Changed()
	}
	return t.procedures.End(p, nil, t.state.ForgetTable(p.Uid)...)
}

// dropRegions closes the table's regions and deletes their rows, a batch at a time.
func (t *Tables) dropRegions(ctx context.Context, p *reshape.Procedure) error {
	for rest := (region.Range{}); ; rest.Start = tiling.Extent(p.Change.From).End {
		if p.Change.Next() == nil {
			var rows []region.Route
			err := job.RetryUntilDone(ctx, func() (err error) {
				rows, err = t.system.FirstPage(ctx, systable.RowsOf(p.Table, rest))
				return err
			})
			if err != nil || len(rows) == 0 {
				return err
			}
			p.Change = change.Change{Kind: change.Drop, Phase: change.Closing, From: rows}
		}
		if _, err := t.procedures.RunChange(ctx, p); err != nil {
			return err
		}
		p.Progress += uint64(len(p.Change.From))
		p.Total = max(p.Total, p.Progress)
	}
}
