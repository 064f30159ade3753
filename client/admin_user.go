package client

import (
	"context"
	"iter"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A Grant is a right on a scope.
type Grant struct {
	// Right is "monitor", "read", "write" or "admin", each of which includes those before it; or "serve".
	Right string
	// Scope names one table or view, a whole "database:*", or "*" for everything. For "serve" it names a group.
	Scope string
}

// A User is a name and its grants.
type User struct {
	Name   string
	Grants []Grant
}

// CreateUser makes a user who has no grants, and returns the token. The token is made here and
// only its hash is sent, so it cannot be had again.
func (a *Admin) CreateUser(ctx context.Context, user string) (token string, err error) {
	if err := region.CheckName("user", user); err != nil {
		return "", err
	}
	token = catalog.NewToken(user)
	hash := catalog.HashToken(token)
	request := &wire.CreateUserRequest{RequestId: newJobID(), User: user, TokenHash: hash[:]}
	if _, err := runJob(ctx, a, "create user "+user, wire.AdminClient.CreateUser, request); err != nil {
		return "", err
	}
	return token, nil
}

// DropUser removes a user and the user's grants. The token stops working within a few seconds.
func (a *Admin) DropUser(ctx context.Context, user string) error {
	_, err := a.runNamed(ctx, "drop user", user, region.CheckName("user", user), wire.AdminClient.DropUser)
	return err
}

// Grant gives a user a right, and reports whether that is new. The table, view or database must
// exist, and the grant does not pass to another that later takes its name.
func (a *Admin) Grant(ctx context.Context, user string, g Grant) (changed bool, err error) {
	return a.editGrants(ctx, "grant to ", user, g, wire.AdminClient.Grant)
}

// Revoke takes away just that grant, within a few seconds, and reports whether the user had it.
func (a *Admin) Revoke(ctx context.Context, user string, g Grant) (changed bool, err error) {
	return a.editGrants(ctx, "revoke from ", user, g, wire.AdminClient.Revoke)
}

func (a *Admin) editGrants(ctx context.Context, verb, user string, g Grant, method jobMethod[wire.GrantRequest]) (bool, error) {
	if err := region.CheckName("user", user); err != nil {
		return false, err
	}
	if _, err := catalog.ParseGrant(g.Right, g.Scope); err != nil {
		return false, err
	}
	job, err := runJob(ctx, a, verb+user, method, &wire.GrantRequest{RequestId: newJobID(), User: user, Right: g.Right, Scope: g.Scope})
	return job.GetChanged(), err
}

// Users lists the users in order of name. It needs no master.
func (a *Admin) Users(ctx context.Context) iter.Seq2[User, error] {
	return func(yield func(User, error) bool) {
		for row, err := range a.c.Table(region.CatalogTable).Scan(ctx, catalog.Users()) {
			var u catalog.User
			if err == nil {
				u, err = catalog.DecodeUser(row.Key, row.Columns)
			}
			user := User{Name: u.Name}
			for _, g := range u.Grants {
				user.Grants = append(user.Grants, Grant{Right: g.Right.String(), Scope: g.Scope})
			}
			if !yield(user, err) || err != nil {
				return
			}
		}
	}
}
