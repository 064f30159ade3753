package savepoint

import (
	"context"
	"errors"
	"strings"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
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

func (w *writer) saveUsers(ctx context.Context, when Inclusion) (err error) {
	if when == Never {
		return nil
	}
	w.metadata.Users, err = readUsers(ctx, w.client)
	w.metadata.WithUsers = err == nil
	if when == IfFitting && errors.Is(err, region.ErrDenied) {
		return nil
	}
	return err
}
