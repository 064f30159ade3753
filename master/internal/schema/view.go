package schema

import (
	"cmp"
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// CreateView makes a view of some keys of a table or of another view.
func (c *Catalog) CreateView(ctx context.Context, name, baseName string, keys region.Range) error {
	if name == baseName {
		return errOwnBase(name)
	}
	return c.edit(ctx, name, "create view", func() (*wire.Mutation, error) {
		base, err := c.checkBase(ctx, name, baseName, keys)
		if err == nil {
			err = CheckNameFree(ctx, c.system, name)
		}
		view := catalog.Entry{Name: name, UID: catalog.NewUID(false), State: catalog.Ready, Base: base.Name, BaseUID: base.UID, Range: keys}
		return systable.ReplaceEntry(view), err
	})
}

// RestoreView does not look at the base: a view is linked when it is read, so views can come in any
// order, and one whose base is missing is inactive, as it was or would have been.
func (c *Catalog) RestoreView(ctx context.Context, view catalog.Entry) error {
	if view.Name == view.Base {
		return errOwnBase(view.Name)
	}
	p := reshape.NewProcedure(ctx, kindCatalog, view.Name, "restore view")
	p.Uid = view.UID
	return c.runEdit(ctx, p, func() (*wire.Mutation, error) {
		existing, _, err := c.system.Entry(ctx, view.Name)
		if existing == view {
			return nil, nil
		}
		return systable.ReplaceEntry(view), cmp.Or(err, CheckRestorable(ctx, c.system, view.Name, view.UID))
	})
}

func errOwnBase(view string) error {
	return region.Errorf(region.ErrInvalid, "view %s would be its own base: that is a cycle", catalog.Qualified(view))
}

// checkBase returns the base of a view to be, if it can bear one. The base is not locked: if it is
// dropped meanwhile, the view is merely inactive, as it would be had it been dropped just after.
func (c *Catalog) checkBase(ctx context.Context, view, name string, keys region.Range) (catalog.Entry, error) {
	base, found, err := c.system.Entry(ctx, name)
	if err != nil {
		return base, err
	}
	if !found || !base.Visible() {
		return base, region.Errorf(region.ErrNoTable, "no table or view is named %s", catalog.Qualified(name))
	}
	chain, inactive, err := catalog.Chain(base, c.system.CatalogRows(ctx).Entry)
	for _, link := range chain {
		if link.Base == view {
			return base, region.Errorf(region.ErrInvalid, "%s rests on %s: that is a cycle", catalog.Qualified(name), catalog.Qualified(view))
		}
		keys = keys.Intersect(link.Range)
	}
	switch {
	case err != nil:
		return base, err
	case inactive != "":
		return base, region.Errorf(region.ErrNoTable, "view %s is inactive: %s", catalog.Qualified(name), inactive)
	case len(chain) > catalog.MaxViewDepth:
		return base, region.Errorf(region.ErrInvalid, "views nest at most %d deep", catalog.MaxViewDepth)
	case keys.Empty():
		return base, region.Errorf(region.ErrInvalid, "view %s would hold no key of %s", catalog.Qualified(view), catalog.Qualified(name))
	}
	return base, nil
}

// A client goes on using a view for up to three seconds after it last asked about it, and sends only the
// base's name. So a drop ends, and frees the name, only after that and a little more.
const (
	reasonDropView = "drop view"
	viewCachedFor  = 3500 * time.Millisecond
)

// DropView deletes a view. Those that rest on it become inactive.
func (c *Catalog) DropView(ctx context.Context, name string) error {
	return c.edit(ctx, name, reasonDropView, func() (*wire.Mutation, error) {
		e, found, err := c.system.Entry(ctx, name)
		switch {
		case err != nil:
			return nil, err
		case !found:
			return nil, region.Errorf(region.ErrNoTable, "no view is named %s", catalog.Qualified(name))
		case !e.IsView():
			return nil, region.Errorf(region.ErrInvalid, "%s is a table, not a view", catalog.Qualified(name))
		}
		return systable.DeleteRow(catalog.Key(name)), nil
	})
}
