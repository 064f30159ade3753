package master

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

func (r *reign) catalogRows(ctx context.Context) catalog.RowGetter {
	return func(key string) (map[string]string, uint64, error) {
		row, err := r.client.Table(region.CatalogTable).Get(ctx, key)
		return row.Columns, row.Version, err
	}
}

func (r *reign) catalogRow(ctx context.Context, key string) (columns map[string]string, found bool, err error) {
	if columns, _, err = r.catalogRows(ctx)(key); errors.Is(err, region.ErrNoRow) {
		return nil, false, nil
	}
	return columns, err == nil, err
}

func (r *reign) entries(ctx context.Context) catalog.Getter { return r.catalogRows(ctx).Entry }

// table returns the entry of a system table or a user's table. A view is refused.
func (r *reign) table(ctx context.Context, name string) (catalog.Entry, error) {
	for _, first := range root.Bootstrap() {
		if first.Table == name {
			return catalog.Entry{Name: name, UID: first.UID, State: catalog.Ready}, nil
		}
	}
	e, found, err := r.entries(ctx)(name)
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

// checkNameFree is what creating a table and creating a view have in common. The caller holds the name's locks.
func (r *reign) checkNameFree(ctx context.Context, name string) error {
	if database := catalog.Database(name); database != catalog.DefaultDatabase {
		if _, found, err := r.catalogRow(ctx, catalog.DatabaseKey(database)); err != nil {
			return err
		} else if !found {
			return region.Errorf(region.ErrNoTable, "no database is named %s; `rootmeta database create %[1]s` makes it", database)
		}
	}
	e, found, err := r.entries(ctx)(name)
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

func putEntry(e catalog.Entry) *wire.Mutation { return replaceRow(catalog.Key(e.Name), e.Columns()) }

// catalogLocks returns the locks of a procedure that only writes the catalog. Its subject is a
// view, or ends in a colon for a database. It has a uid only if it restores a view.
func catalogLocks(p *procedure) []*lock {
	if p.Uid != "" {
		return restoreLocks(p.Table, p.Uid)
	}
	if database, ok := strings.CutSuffix(p.Table, ":"); ok {
		return []*lock{databaseLock(database, region.Range{})}
	}
	return nameLocks(p.Table)
}

// editCatalog locks a subject, has decide say what to write, and writes it exactly once.
func (r *reign) editCatalog(ctx context.Context, subject, reason string, decide func() ([]*wire.Mutation, error)) error {
	return r.runCatalogEdit(ctx, newProcedure(ctx, kindCatalog, subject, reason), decide)
}

func (r *reign) runCatalogEdit(ctx context.Context, p *procedure, decide func() ([]*wire.Mutation, error)) error {
	release, err := r.locks.acquire(ctx, catalogLocks(p)...)
	if err != nil {
		return err
	}
	defer release()
	if p.Catalog, err = decide(); err != nil || len(p.Catalog) == 0 {
		return err
	}
	if err := r.save(p, &edit{}); err != nil {
		return err
	}
	return r.finishCatalogEdit(ctx, p)
}

func (r *reign) finishCatalogEdit(ctx context.Context, p *procedure) error {
	p.job.show(p)
	if err := r.writeRows(ctx, region.CatalogTable, p.Catalog...); err != nil {
		return err
	}
	return r.end(p, &edit{}, nil)
}

func (r *reign) createDatabase(ctx context.Context, name string) error {
	return r.editCatalog(ctx, name+":", "create database", func() ([]*wire.Mutation, error) {
		_, found, err := r.catalogRow(ctx, catalog.DatabaseKey(name))
		if found || name == catalog.DefaultDatabase {
			return nil, region.Errorf(region.ErrExists, "database %s already exists", name)
		}
		created := map[string]string{"created": time.Now().UTC().Format(time.RFC3339)}
		return []*wire.Mutation{replaceRow(catalog.DatabaseKey(name), created)}, err
	})
}

func (r *reign) dropDatabase(ctx context.Context, name string) error {
	if name == catalog.DefaultDatabase {
		return region.Errorf(region.ErrInvalid, "database %s cannot be dropped", name)
	}
	return r.editCatalog(ctx, name+":", "drop database", func() ([]*wire.Mutation, error) {
		if _, found, err := r.catalogRow(ctx, catalog.DatabaseKey(name)); err != nil {
			return nil, err
		} else if !found {
			return nil, region.Errorf(region.ErrNoTable, "no database is named %s", name)
		}
		for row, err := range r.client.Table(region.CatalogTable).Scan(ctx, catalog.EntriesIn(name), client.Limit(1)) {
			if err != nil {
				return nil, err
			}
			e, _ := catalog.Decode(row.Key, row.Columns)
			return nil, region.Errorf(region.ErrConflict, "database %s is not empty: drop %s first", name, e.Name)
		}
		return []*wire.Mutation{deleteRow(catalog.DatabaseKey(name))}, nil
	})
}
