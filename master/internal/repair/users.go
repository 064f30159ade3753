package repair

import (
	"context"
	"maps"
	"strconv"
	"strings"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/region"
)

// doubtedUsers are those whom a lost write to the catalog may have dropped, or deprived of a token or a grant. Nothing
// says what a lost write was, so that is every user. But a row is always written whole, so a later write settles the doubt.
type doubtedUsers struct {
	image *rows.Builder
	// versions has the version of each user's row as of the latest loss.
	versions map[string]uint64
}

func (d *doubtedUsers) noteLoss(of region.Region) error {
	if of.Table != region.CatalogTable {
		return nil
	}
	d.versions = map[string]uint64{}
	return d.image.Scan(catalog.Users(), func(row rows.Row) bool {
		d.versions[strings.Clone(row.Key)] = row.Version
		return true
	})
}

// settle names the users that are still in doubt, with their grants, and drops them unless it is asked to keep them.
func (d *doubtedUsers) settle(ctx context.Context, of region.Region, keep bool) (said findings, err error) {
	said.of = of
	if d.versions == nil {
		return said, nil
	}
	bindings := map[string]string{}
	err = d.image.Scan(catalog.Databases(), func(row rows.Row) bool {
		bindings[catalog.DatabaseScope(strings.TrimPrefix(row.Key, catalog.Databases().Start))] = strconv.FormatUint(row.Version, 10)
		return true
	})
	if err != nil {
		return said, err
	}
	var dropped []string
	err = d.image.Scan(catalog.Users(), func(row rows.Row) bool {
		u, _ := catalog.DecodeUser(row.Key, maps.Collect(row.Columns)) // A row that is no user gives nothing.
		if d.versions[row.Key] == row.Version {
			const doubt = "a lost write may have dropped the user, or taken away the token or one of the grants"
			if !keep {
				dropped = append(dropped, strings.Clone(row.Key))
				said.add(findingLost, "user %s, unless you give --keep-users: %s %v", u.Name, doubt, u.Grants)
				return true
			}
			said.add(findingKept, "user %s, as asked, though %s %v", u.Name, doubt, u.Grants)
		}
		for _, g := range u.Grants { // A grant on a database is bound to the version of its row, which a replay changes.
			if binding, ok := bindings[g.Scope]; ok && binding != g.Binding {
				said.add(findingLost, "the grant %v of user %s, which has to be given again", g, u.Name)
			}
		}
		return true
	})
	for i := 0; err == nil && i < len(dropped); i++ {
		var batch rows.Batch
		batch.Delete(dropped[i])
		err = d.image.Write(ctx, &batch)
	}
	return said, err
}
