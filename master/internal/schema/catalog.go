package schema

import (
	"context"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// kindCatalog is a procedure that only writes the catalog. Its subject is a view, the key of a user's
// row, or a database and a colon. It has a uid only if it restores a view.
const kindCatalog change.Kind = "catalog"

// Catalog edits what has a row in the catalog, and no regions.
type Catalog struct {
	locks      *keylock.Locks
	system     *systable.Tables
	procedures *reshape.Procedures
	state      *state.State
	settings   *systable.Settings
}

// NewCatalog registers the procedure that writes such rows.
func NewCatalog(st *state.State, locks *keylock.Locks, system *systable.Tables, procedures *reshape.Procedures, settings *systable.Settings) *Catalog {
	c := &Catalog{locks: locks, system: system, procedures: procedures, state: st, settings: settings}
	procedures.Register(kindCatalog, reshape.Kind{Locks: catalogLocks, Finish: c.finishEdit})
	return c
}

func catalogLocks(p *reshape.Procedure) []*keylock.Lock {
	if p.Uid != "" {
		return keylock.ToRestore(p.Table, p.Uid)
	}
	if database, ok := strings.CutSuffix(p.Table, ":"); ok {
		return []*keylock.Lock{keylock.OnDatabase(database)}
	}
	return keylock.ToCreateOrDrop(p.Table)
}

// A decision is the write to make, or nil for none.
type decision func() (*wire.Mutation, error)

// edit locks a subject, has decide say what to write, and writes it exactly once.
func (c *Catalog) edit(ctx context.Context, subject, reason string, decide decision) error {
	return c.runEdit(ctx, reshape.NewProcedure(ctx, kindCatalog, subject, reason), decide)
}

func (c *Catalog) runEdit(ctx context.Context, p *reshape.Procedure, decide decision) error {
	release, err := c.locks.Acquire(ctx, catalogLocks(p)...)
	if err != nil {
		return err
	}
	defer release()
	mutation, err := decide()
	if err != nil || mutation == nil {
		return err
	}
	p.Catalog = []*wire.Mutation{mutation}
	return c.procedures.Begin(ctx, p)
}

func (c *Catalog) finishEdit(ctx context.Context, p *reshape.Procedure) error {
	p.Show()
	if err := c.system.WriteRows(ctx, region.CatalogTable, p.Catalog...); err != nil {
		return err
	}
	if p.Reason == reasonSet {
		c.settings.Changed()
	}
	if p.Reason == reasonDropView {
		if err := wait.Sleep(ctx, viewCachedFor); err != nil {
			return err
		}
	}
	return c.procedures.End(p, nil)
}

// CreateDatabase makes an empty database.
func (c *Catalog) CreateDatabase(ctx context.Context, name string) error {
	return c.edit(ctx, name+":", "create database", func() (*wire.Mutation, error) {
		_, found, err := c.system.CatalogRow(ctx, catalog.DatabaseKey(name))
		if found || name == catalog.DefaultDatabase {
			return nil, region.Errorf(region.ErrExists, "database %s already exists", name)
		}
		return systable.ReplaceRow(catalog.DatabaseKey(name), map[string]string{"created": time.Now().UTC().Format(time.RFC3339)}), err
	})
}

// DropDatabase deletes an empty database.
func (c *Catalog) DropDatabase(ctx context.Context, name string) error {
	if name == catalog.DefaultDatabase {
		return region.Errorf(region.ErrInvalid, "database %s cannot be dropped", name)
	}
	return c.edit(ctx, name+":", "drop database", func() (*wire.Mutation, error) {
		if _, found, err := c.system.CatalogRow(ctx, catalog.DatabaseKey(name)); err != nil {
			return nil, err
		} else if !found {
			return nil, region.Errorf(region.ErrNoTable, "no database is named %s", name)
		}
		for row, err := range c.system.Scan(ctx, region.CatalogTable, catalog.EntriesIn(name)) {
			if err != nil {
				return nil, err
			}
			e, _ := catalog.Decode(row.Key, row.Columns)
			return nil, region.Errorf(region.ErrConflict, "database %s is not empty: drop %s first", name, e.Name)
		}
		return systable.DeleteRow(catalog.DatabaseKey(name)), nil
	})
}
