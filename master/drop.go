package master

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

func (r *reign) dropTable(ctx context.Context, name string) error {
	release, err := r.locks.acquire(ctx, nameLocks(name)...)
	if err != nil {
		return err
	}
	defer release()
	entry, err := r.table(ctx, name)
	if err != nil {
		return err
	}
	p := newProcedure(ctx, kindDrop, name, "requested")
	p.Uid, p.Group = entry.UID, entry.Group
	for _, s := range r.roster.live() {
		p.Total += s.regions[name]
	}
	if err := r.save(p, &edit{}); err != nil {
		return err
	}
	return r.finishDrop(ctx, p)
}

func (r *reign) finishDrop(ctx context.Context, p *procedure) error {
	p.job.show(p)
	dropping := catalog.Entry{Name: p.Table, UID: p.Uid, Group: p.Group, State: catalog.Dropping}
	if err := r.writeRows(ctx, region.CatalogTable, putEntry(dropping)); err != nil {
		return err
	}
	if err := r.dropRegions(ctx, p); err != nil {
		return err
	}
	// A server that was cut off may still hold a claim, so the shards are fenced as they are emptied.
	fence := r.counters.epochs(1)
	if err := r.save(p, &edit{}); err != nil {
		return err
	}
	if err := persist(ctx, func() error { return shard.Drop(ctx, r.store, p.Uid, fence) }); err != nil {
		return err
	}
	if err := r.writeRows(ctx, region.CatalogTable, deleteRow(catalog.Key(p.Table))); err != nil {
		return err
	}
	return r.end(p, new(edit).deleteTable(p.Uid), nil)
}

// dropRegions closes the table's regions and deletes their rows, a batch at a time.
func (r *reign) dropRegions(ctx context.Context, p *procedure) error {
	for rest := (region.Range{}); ; rest.Start = extent(p.change.from).End {
		if p.change.next() == nil {
			var rows []region.Route
			err := persist(ctx, func() (err error) {
				rows, err = r.firstPage(ctx, rowsOf(p.Table, rest))
				return err
			})
			if err != nil || len(rows) == 0 {
				return err
			}
			p.change = change{kind: kindDrop, phase: closing, from: rows}
		}
		if _, err := r.runChange(ctx, p); err != nil {
			return err
		}
		p.Progress += uint64(len(p.change.from))
		p.Total = max(p.Total, p.Progress)
	}
}
