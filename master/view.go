package master

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func (r *reign) createView(ctx context.Context, name, baseName string, keys region.Range) error {
	if name == baseName {
		return region.Errorf(region.ErrInvalid, "view %s would be its own base: that is a cycle", catalog.Qualified(name))
	}
	return r.editCatalog(ctx, name, "create view", func() ([]*wire.Mutation, error) {
		base, err := r.checkBase(ctx, name, baseName, keys)
		if err == nil {
			err = r.checkNameFree(ctx, name)
		}
		view := catalog.Entry{Name: name, UID: catalog.NewUID(), State: catalog.Ready, Base: base.Name, BaseUID: base.UID, Range: keys}
		return []*wire.Mutation{putEntry(view)}, err
	})
}

// checkBase returns the base of a view to be, if it can bear one. The base is not locked: if it is
// dropped meanwhile, the view is merely inactive, as it would be had it been dropped just after.
func (r *reign) checkBase(ctx context.Context, view, name string, keys region.Range) (catalog.Entry, error) {
	base, found, err := r.entries(ctx)(name)
	if err != nil {
		return base, err
	}
	if !found || !base.Visible() {
		return base, region.Errorf(region.ErrNoTable, "no table or view is named %s", catalog.Qualified(name))
	}
	chain, inactive, err := catalog.Chain(base, r.entries(ctx))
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

func (r *reign) dropView(ctx context.Context, name string) error {
	return r.editCatalog(ctx, name, "drop view", func() ([]*wire.Mutation, error) {
		e, found, err := r.entries(ctx)(name)
		switch {
		case err != nil:
			return nil, err
		case !found:
			return nil, region.Errorf(region.ErrNoTable, "no view is named %s", catalog.Qualified(name))
		case !e.IsView():
			return nil, region.Errorf(region.ErrInvalid, "%s is a table, not a view", catalog.Qualified(name))
		}
		return []*wire.Mutation{deleteRow(catalog.Key(name))}, nil
	})
}
