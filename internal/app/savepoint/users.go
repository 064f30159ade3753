package savepoint

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A User is a user's row of the catalog. It has the hash of the token, and never the token.
type User struct {
	Name string            `json:"user"`
	Row  map[string]string `json:"row"`
}

func (u User) decode() (catalog.User, error) {
	return catalog.DecodeUser(catalog.UserKey(u.Name), u.Row)
}

func catalogOf(ctx context.Context, c *client.Client) catalog.RowGetter {
	return func(key string) (map[string]string, uint64, error) {
		row, err := c.Table(region.CatalogTable).Get(ctx, key)
		return row.Columns, row.Version, err
	}
}

// honoured returns the grants that give something in a cluster. With anyDatabase, a database counts by its name alone.
func honoured(ctx context.Context, c *client.Client, grants []catalog.Grant, anyDatabase bool) (live []catalog.Grant, err error) {
	for _, g := range grants {
		var s catalog.Subject
		if g.Right != catalog.Serve {
			if s, err = catalog.SubjectOf(g.Scope, catalogOf(ctx, c)); err != nil {
				return nil, err
			}
		}
		if g.Right == catalog.Serve || s.Honours(g) || anyDatabase && s.Binding != "" && strings.HasSuffix(g.Scope, catalog.DatabaseScope("")) {
			live = append(live, g)
		}
	}
	return live, nil
}

func readUsers(ctx context.Context, c *client.Client) (users []User, _ error) {
	for row, err := range c.Table(region.CatalogTable).Scan(ctx, catalog.Users()) {
		var u catalog.User
		if err == nil {
			u, err = catalog.DecodeUser(row.Key, row.Columns)
		}
		if err == nil {
			u.Grants, err = honoured(ctx, c, u.Grants, false)
		}
		if err != nil {
			return nil, err
		}
		users = append(users, User{u.Name, u.Columns()})
	}
	return users, nil
}

// planUsers refuses a user whose name somebody with another token has.
func (p *Plan) planUsers(ctx context.Context) error {
	if len(p.savepoint.Users) == 0 {
		return invalid("%s has no users: it was made without --users, or there were none", region.Escape(p.savepoint.files.String()))
	}
	for _, saved := range p.savepoint.Users {
		u, _ := saved.decode() // It was checked as it was read.
		columns, _, err := catalogOf(ctx, p.client)(catalog.UserKey(u.Name))
		if err != nil && !errors.Is(err, region.ErrNoRow) {
			return err
		}
		if there, err := (User{u.Name, columns}).decode(); err == nil && there.TokenHash != u.TokenHash {
			return region.Errorf(region.ErrExists, "user %s already exists with another token, and is never overwritten: drop the user, or leave out --users", u.Name)
		}
		p.Users = append(p.Users, u)
	}
	return nil
}

// restoreUsers leaves out the grants on what is not here: a table that has only the name is another.
func (r *restore) restoreUsers(ctx context.Context) error {
	for _, u := range r.Users {
		request := &wire.CreateUserRequest{RequestId: rand.Text(), User: u.Name, TokenHash: u.TokenHash[:]}
		if err := r.run(ctx, "user "+u.Name, session.Bind(wire.NewAdminClient, wire.AdminClient.CreateUser, request)); err != nil && !errors.Is(err, region.ErrExists) {
			return err
		}
		grants, err := honoured(ctx, r.client, u.Grants, true)
		for i := 0; err == nil && i < len(grants); i++ {
			_, err = r.client.Admin().Grant(ctx, u.Name, client.Grant{Right: grants[i].Right.String(), Scope: grants[i].Scope})
		}
		if r.Ungranted += len(u.Grants) - len(grants); err != nil {
			return err
		}
	}
	return nil
}
