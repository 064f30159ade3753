package savepoint

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/region"
)

// Contents are what a savepoint is to hold.
type Contents struct {
	// Users adds the users and their grants. Consistent takes all rows as of one instant.
	// SkipDamaged leaves out a table that has a damaged region, which would otherwise fail the savepoint.
	Users, Consistent, SkipDamaged bool

	databases []string
	entries   []client.TableInfo
}

// Select returns the named tables and views, with whatever those views rest on; or with no names,
// every database, table and view.
func Select(ctx context.Context, c *client.Client, names []string) (Contents, error) {
	if len(names) == 0 {
		return selectAll(ctx, c)
	}
	entries, databases := map[string]client.TableInfo{}, map[string]bool{}
	for _, name := range names {
		name = catalog.Canonical(name)
		if err := checkName(name); err != nil {
			return Contents{}, err
		}
		for entries[name].Name == "" {
			info, err := c.Admin().Describe(ctx, name)
			if err != nil {
				return Contents{}, err
			}
			entries[name], databases[catalog.Database(name)] = info, true
			if info.View != nil && info.View.Inactive == "" {
				name = info.View.Base
			}
		}
	}
	delete(databases, catalog.DefaultDatabase)
	byName := func(a, b client.TableInfo) int { return strings.Compare(a.Name, b.Name) }
	return Contents{databases: slices.Sorted(maps.Keys(databases)), entries: slices.SortedFunc(maps.Values(entries), byName)}, nil
}

func selectAll(ctx context.Context, c *client.Client) (all Contents, err error) {
	for info, err := range c.Admin().Tables(ctx, client.ListOptions{}) {
		if err != nil {
			return Contents{}, err
		}
		all.entries = append(all.entries, info)
	}
	for row, err := range c.Table(region.CatalogTable).Scan(ctx, catalog.Databases()) {
		if err != nil {
			return Contents{}, err
		}
		all.databases = append(all.databases, strings.TrimPrefix(row.Key, catalog.Databases().Start))
	}
	return all, nil
}
