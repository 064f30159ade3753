package schema

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// CheckNameFree is what creating a table and creating a view have in common. The caller holds the name's locks.
func CheckNameFree(ctx context.Context, system *systable.Tables, name string) error {
	if database := catalog.Database(name); database != catalog.DefaultDatabase {
		if _, found, err := system.CatalogRow(ctx, catalog.DatabaseKey(database)); err != nil {
			return err
		} else if !found {
			return region.Errorf(region.ErrNoTable, "no database is named %s; `rootmeta database create %[1]s` makes it", database)
		}
	}
	e, found, err := system.Entry(ctx, name)
	switch {
	case !found:
		return err
	case e.State == catalog.Restoring:
		return region.Errorf(region.ErrExists, "table %s is being restored from a savepoint", name)
	case e.IsView():
		return region.Errorf(region.ErrExists, "view %s already exists", name)
	default:
		return region.Errorf(region.ErrExists, "table %s already exists", name)
	}
}

// CheckRestorable also refuses a uid that is in use. The caller holds the locks of [keylock.ToRestore].
func CheckRestorable(ctx context.Context, system *systable.Tables, name, uid string) error {
	for row, err := range system.Scan(ctx, region.CatalogTable, catalog.Entries("")) {
		if err != nil {
			return err
		}
		switch e, _ := catalog.Decode(row.Key, row.Columns); { // A damaged row of this name is met below.
		case e.Name == name && e.Visible():
			return region.Errorf(region.ErrExists, "%s already exists with uid %s; it is never overwritten by the savepoint's, with uid %s", name, e.UID, uid)
		case e.Name != name && e.UID == uid: // The caller may have no right to know which.
			return region.Errorf(region.ErrExists, "cannot restore %s: another table or view has its uid %s", name, uid)
		}
	}
	return CheckNameFree(ctx, system, name)
}
