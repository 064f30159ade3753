package master

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func checkUser(name string) (string, error) { return name, region.CheckName("user", name) }

func (a admin) CreateUser(ctx context.Context, req *wire.CreateUserRequest) (*wire.Job, error) {
	if n := len(req.GetTokenHash()); n != sha256.Size {
		return nil, region.Errorf(region.ErrInvalid, "the hash of a token is %d bytes, not %d", sha256.Size, n)
	}
	named := &wire.NameRequest{RequestId: req.GetRequestId(), Name: req.GetUser()}
	return a.named(ctx, named, checkUser, func(r *reign, ctx context.Context, name string) error {
		return r.createUser(ctx, catalog.User{Name: name, TokenHash: [sha256.Size]byte(req.GetTokenHash())})
	})
}

func (a admin) DropUser(ctx context.Context, req *wire.NameRequest) (*wire.Job, error) {
	return a.named(ctx, req, checkUser, (*reign).dropUser)
}

func (a admin) Grant(ctx context.Context, req *wire.GrantRequest) (*wire.Job, error) {
	return a.granting(ctx, req, (*reign).grant)
}

func (a admin) Revoke(ctx context.Context, req *wire.GrantRequest) (*wire.Job, error) {
	return a.granting(ctx, req, (*reign).revoke)
}

func (a admin) granting(ctx context.Context, req *wire.GrantRequest, work func(*reign, context.Context, string, catalog.Grant) error) (*wire.Job, error) {
	g, err := catalog.ParseGrant(req.GetRight(), req.GetScope())
	if err != nil {
		return nil, err
	}
	named := &wire.NameRequest{RequestId: req.GetRequestId(), Name: req.GetUser()}
	return a.named(ctx, named, checkUser, func(r *reign, ctx context.Context, name string) error { return work(r, ctx, name, g) })
}

func putUser(u catalog.User) []*wire.Mutation {
	return []*wire.Mutation{replaceRow(catalog.UserKey(u.Name), u.Columns())}
}

// createUser, like the other edits of a user, locks the key of the row, which is no table's name.
func (r *reign) createUser(ctx context.Context, u catalog.User) error {
	key := catalog.UserKey(u.Name)
	return r.editCatalog(ctx, key, "create user", func() ([]*wire.Mutation, error) {
		_, found, err := r.catalogRow(ctx, key)
		if found {
			return nil, region.Errorf(region.ErrExists, "user %s already exists", u.Name)
		}
		return putUser(u), err
	})
}

func (r *reign) editUser(ctx context.Context, name, reason string, decide func(catalog.User) ([]*wire.Mutation, error)) error {
	key := catalog.UserKey(name)
	return r.editCatalog(ctx, key, reason, func() ([]*wire.Mutation, error) {
		columns, found, err := r.catalogRow(ctx, key)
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

func (r *reign) dropUser(ctx context.Context, name string) error {
	return r.editUser(ctx, name, "drop user", func(catalog.User) ([]*wire.Mutation, error) {
		return []*wire.Mutation{deleteRow(catalog.UserKey(name))}, nil
	})
}

func (r *reign) grant(ctx context.Context, name string, g catalog.Grant) error {
	return r.editUser(ctx, name, "grant", func(u catalog.User) ([]*wire.Mutation, error) {
		g, err := r.bind(ctx, g)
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
func (r *reign) bind(ctx context.Context, g catalog.Grant) (catalog.Grant, error) {
	if g.Right == catalog.Serve {
		return g, nil
	}
	subject, err := catalog.SubjectOf(g.Scope, r.catalogRows(ctx))
	if err == nil && subject.Binding == "" {
		err = region.Errorf(region.ErrNoTable, "there is no %s to grant on: create it first", g.Scope)
	}
	g.Binding, g.Table = subject.Binding, subject.Table
	return g, err
}

func (r *reign) revoke(ctx context.Context, name string, g catalog.Grant) error {
	return r.editUser(ctx, name, "revoke", func(u catalog.User) ([]*wire.Mutation, error) {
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
