package access

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/region"
)

// An account is a user, arranged for lookups. It never changes.
type account struct {
	name       string
	accepts    func(token string) bool
	everywhere catalog.Right
	// grants has each grant under its scope, and a view's under the table beneath as well.
	grants map[string][]catalog.Grant
	groups map[string]bool
	// hasViews says that some grant is on a view.
	hasViews bool
}

func readAccount(ctx context.Context, read Reader, name string) (*account, error) {
	columns, _, err := read(ctx, catalog.UserKey(name))
	if errors.Is(err, region.ErrNoRow) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	u, err := catalog.DecodeUser(catalog.UserKey(name), columns)
	if err != nil {
		return nil, err
	}
	a := &account{name: name, accepts: u.Accepts, grants: map[string][]catalog.Grant{}, groups: map[string]bool{}}
	for _, g := range u.Grants {
		switch {
		case g.Right == catalog.Serve:
			a.groups[g.Scope] = true
		case g.Scope == catalog.Everything:
			a.everywhere = max(a.everywhere, g.Right)
		case g.Table != "" && g.Table != g.Scope:
			a.hasViews = true
			a.grants[g.Table] = append(a.grants[g.Table], g)
			fallthrough
		default:
			a.grants[g.Scope] = append(a.grants[g.Scope], g)
		}
	}
	return a, nil
}
