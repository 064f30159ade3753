package savepoint

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/region"
)

// Contents are what a savepoint is to hold.
type Contents struct {
	// Consistent takes all rows as of one instant.
	// SkipDamaged leaves out a table that has a damaged region, which would otherwise fail the savepoint.
	// Salvage leaves out just that region.
	Consistent, SkipDamaged, Salvage bool
	// Users says whether to add the users and their grants.
	Users Inclusion

	names      []string // as they were asked for
	everyTable bool     // No names were given, and the caller may read everything.
	databases  []string
	entries    []client.TableInfo
}

// An Inclusion says whether the users go along with the tables.
type Inclusion int

// IfFitting saves the users if the caller may read them, and restores them into a cluster that has never had any.
const (
	Never Inclusion = iota
	IfFitting
	Always
)

// again returns the contents as the catalog has them now.
func (c Contents) again(ctx context.Context, from *client.Client) (Contents, error) {
	now, err := Select(ctx, from, c.names)
	now.Consistent, now.SkipDamaged, now.Salvage, now.Users = c.Consistent, c.SkipDamaged, c.Salvage, c.Users
	return now, err
}

// Select returns the named tables and views, with whatever those views rest on; or with no names,
// every database, table and view that the caller may read.
func Select(ctx context.Context, c *client.Client, names []string) (Contents, error) {
	if len(names) == 0 {
		return selectAll(ctx, c)
	}
	entries := map[string]client.TableInfo{}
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
			entries[name] = info
			if info.View != nil && info.View.Inactive == "" {
				name = info.View.Base
			}
		}
	}
	byName := func(a, b client.TableInfo) int { return strings.Compare(a.Name, b.Name) }
	sorted := slices.SortedFunc(maps.Values(entries), byName)
	return Contents{names: names, databases: databasesOf(sorted), entries: sorted}, nil
}

func selectAll(ctx context.Context, c *client.Client) (all Contents, err error) {
	for info, err := range c.Admin().Tables(ctx, client.ListOptions{}) {
		if err != nil {
			return Contents{}, err
		}
		all.entries = append(all.entries, info)
	}
	for row, err := range c.Table(region.CatalogTable).Scan(ctx, catalog.Databases()) {
		if errors.Is(err, region.ErrDenied) {
			all.databases = databasesOf(all.entries)
			return all, nil
		} else if err != nil {
			return Contents{}, err
		}
		all.databases = append(all.databases, strings.TrimPrefix(row.Key, catalog.Databases().Start))
	}
	all.everyTable = true
	return all, nil
}

func databasesOf(entries []client.TableInfo) []string {
	databases := map[string]bool{}
	for _, info := range entries {
		databases[catalog.Database(info.Name)] = true
	}
	delete(databases, catalog.DefaultDatabase)
	return slices.Sorted(maps.Keys(databases))
}
