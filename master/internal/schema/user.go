package schema

import (
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

func putUser(u catalog.User) *wire.Mutation {
	return systable.ReplaceRow(catalog.UserKey(u.Name), u.Columns())
}

// CreateUser adds a user. Like the other edits of one, it locks the key of the row, which is no table's name.
func (c *Catalog) CreateUser(ctx context.Context, u catalog.User) error {
	key := catalog.UserKey(u.Name)
	return c.edit(ctx, key, "create user", func() (*wire.Mutation, error) {
		_, found, err := c.system.CatalogRow(ctx, key)
		if found {
			return nil, region.Errorf(region.ErrExists, "user %s already exists", u.Name)
		}
		return putUser(u), err
	})
}

func (c *Catalog) editUser(ctx context.Context, name, reason string, decide func(catalog.User) (*wire.Mutation, error)) error {
	key := catalog.UserKey(name)
	return c.edit(ctx, key, reason, func() (*wire.Mutation, error) {
		columns, found, err := c.system.CatalogRow(ctx, key)
		if err != nil {
			return nil, err
		} else if !found {
			return nil, region.Errorf(region.ErrNoTable, "no user is named %s", name)
		}
		u, err := catalog.DecodeUser(key, columns)
		if err != nil {
			return nil, err
		}
		return decide(u)
	})
}

// RotateUser gives a user the token of next, and lets the one before work for a while.
func (c *Catalog) RotateUser(ctx context.Context, next catalog.User, keepOld time.Duration) error {
	return c.editUser(ctx, next.Name, "rotate user", func(u catalog.User) (*wire.Mutation, error) {
		if next.Grants = u.Grants; keepOld > 0 {
			next.OldHash, next.OldUntil = u.TokenHash, time.Now().Add(keepOld)
		}
		return putUser(next), nil
	})
}

// DropUser deletes a user, whose token then stops working.
func (c *Catalog) DropUser(ctx context.Context, name string) error {
	return c.editUser(ctx, name, "drop user", func(catalog.User) (*wire.Mutation, error) {
		return systable.DeleteRow(catalog.UserKey(name)), nil
	})
}

// Grant gives a user a right, in place of one on an earlier holder of the same name.
func (c *Catalog) Grant(ctx context.Context, name string, g catalog.Grant) error {
	return c.editUser(ctx, name, "grant", func(u catalog.User) (*wire.Mutation, error) {
		g, err := c.bind(ctx, g)
		if err != nil || slices.Contains(u.Grants, g) {
			return nil, err
		}
		if u.Grants = append(without(u.Grants, g), g); len(u.Grants) > catalog.MaxGrants {
			return nil, region.Errorf(region.ErrInvalid, "user %s has the limit of %d grants: revoke some, or grant on a database", name, catalog.MaxGrants)
		}
		return putUser(u), nil
	})
}

// bind ties a grant to what its scope is now. The scope is not locked: if it is dropped meanwhile,
// the grant merely gives nothing.
func (c *Catalog) bind(ctx context.Context, g catalog.Grant) (catalog.Grant, error) {
	if g.Right == catalog.Serve {
		return g, nil
	}
	subject, err := catalog.SubjectOf(g.Scope, c.system.CatalogRows(ctx))
	if err == nil && subject.Binding == "" {
		err = region.Errorf(region.ErrNoTable, "there is no %s to grant on: create it first", g.Scope)
	}
	g.Binding, g.Table = subject.Binding, subject.Table
	return g, err
}

// Revoke takes a right away, if the user has it.
func (c *Catalog) Revoke(ctx context.Context, name string, g catalog.Grant) error {
	return c.editUser(ctx, name, "revoke", func(u catalog.User) (*wire.Mutation, error) {
		held := len(u.Grants)
		if u.Grants = without(u.Grants, g); len(u.Grants) == held {
			return nil, nil
		}
		return putUser(u), nil
	})
}

// without removes the grant that has g's right and scope, whatever it is bound to.
func without(grants []catalog.Grant, g catalog.Grant) []catalog.Grant {
	return slices.DeleteFunc(grants, func(held catalog.Grant) bool { return held.Right == g.Right && held.Scope == g.Scope })
}
