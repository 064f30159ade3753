package systable

import (
	"context"
	"errors"
	"iter"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// CatalogRows returns the way to read rows of .CATALOG..
func (t *Tables) CatalogRows(ctx context.Context) catalog.RowGetter {
	return func(key string) (map[string]string, uint64, error) {
		row, err := t.client.Table(region.CatalogTable).Get(ctx, key)
		return row.Columns, row.Version, err
	}
}

// CatalogRow returns one row of .CATALOG., if it is there.
func (t *Tables) CatalogRow(ctx context.Context, key string) (columns map[string]string, found bool, err error) {
	if columns, _, err = t.CatalogRows(ctx)(key); errors.Is(err, region.ErrNoRow) {
		return nil, false, nil
	}
	return columns, err == nil, err
}

// Entry returns the entry of a user's table or view, in any state.
func (t *Tables) Entry(ctx context.Context, name string) (e catalog.Entry, found bool, err error) {
	return t.CatalogRows(ctx).Entry(name)
}

// Table returns the entry of a system table or a user's table. A view is refused.
func (t *Tables) Table(ctx context.Context, name string) (catalog.Entry, error) {
	for _, first := range root.Bootstrap() {
		if first.Table == name {
			return catalog.Entry{Name: name, UID: first.UID, State: catalog.Ready}, nil
		}
	}
	e, found, err := t.Entry(ctx, name)
	switch {
	case err != nil:
		return e, err
	case !found || !e.Visible():
		return e, region.Errorf(region.ErrNoTable, "no table is named %s", name)
	case e.IsView():
		return e, region.Errorf(region.ErrInvalid, "%s is a view of %s, not a table", name, catalog.Qualified(e.Base))
	}
	return e, nil
}

// Scan yields rows of .CATALOG. or .HISTORY..
func (t *Tables) Scan(ctx context.Context, table string, keys region.Range, options ...client.ScanOption) iter.Seq2[client.Row, error] {
	return t.client.Table(table).Scan(ctx, keys, options...)
}

// PutEntry writes an entry of the catalog.
func (t *Tables) PutEntry(ctx context.Context, e catalog.Entry) error {
	return t.WriteRows(ctx, region.CatalogTable, ReplaceEntry(e))
}

// ReplaceEntry is [ReplaceRow] for an entry of the catalog.
func ReplaceEntry(e catalog.Entry) *wire.Mutation {
	return ReplaceRow(catalog.Key(e.Name), e.Columns())
}

// deleteFromCatalog deletes the rows whose keys have a prefix.
func (t *Tables) deleteFromCatalog(ctx context.Context, prefix string) error {
	const rowsAtOnce = 1024
	for keys := region.Prefix(prefix); ; {
		var deletes []*wire.Mutation
		for row, err := range t.Scan(ctx, region.CatalogTable, keys, client.Limit(rowsAtOnce)) {
			if err != nil {
				return err
			}
			deletes, keys.Start = append(deletes, DeleteRow(row.Key)), row.Key
		}
		if err := t.WriteRows(ctx, region.CatalogTable, deletes...); err != nil || len(deletes) < rowsAtOnce {
			return err
		}
	}
}
