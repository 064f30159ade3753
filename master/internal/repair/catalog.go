package repair

import (
	"context"
	"maps"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/master/internal/salvage"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// tablesBelow returns the tables whose routes an index holds.
func (r *Repairer) tablesBelow(ctx context.Context, found *findings) (tables []catalog.Entry, err error) {
	for _, first := range root.Bootstrap() {
		if above, _ := root.Above(first.Table); above != found.of.Table {
			continue
		}
		tables = append(tables, catalog.Entry{Name: first.Table, UID: first.UID, State: catalog.Ready})
		if first.Table == region.CatalogTable {
			entries, err := r.storedCatalog(ctx, first.UID, found)
			if err != nil {
				return nil, err
			}
			tables = append(tables, entries...)
		}
	}
	return tables, nil
}

// storedCatalog reads the catalog's tables straight from the store, since its own routes may be among those that are lost.
func (r *Repairer) storedCatalog(ctx context.Context, uid string, found *findings) (entries []catalog.Entry, err error) {
	unreadable := false
	damaged, err := salvage.Rows(ctx, r.store, uid, func(row rows.Row) {
		if !catalog.Entries("").Contains(row.Key) {
			return
		}
		if e, err := catalog.Decode(row.Key, maps.Collect(row.Columns)); err != nil {
			unreadable = true
		} else if !e.IsView() {
			entries = append(entries, e)
		}
	})
	for _, shard := range damaged {
		found.add(findingLost, "the routes of any table that is missing from %s, which is damaged too; repair it next", shard.Name())
	}
	if unreadable && len(damaged) == 0 {
		found.add(findingLost, "the routes of any table whose row in %s cannot be read", region.CatalogTable)
	}
	return entries, err
}
