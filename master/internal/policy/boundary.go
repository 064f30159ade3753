package policy

import (
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// BoundaryAt returns the key at which a table may be cut, for one that was asked for.
func BoundaryAt(table, key string) (string, error) {
	switch {
	case table == region.RootTable:
		return "", region.Errorf(region.ErrInvalid, "%s is always one region: it is what keeps a lookup to three hops", table)
	case table != region.MetaTable || key == "":
		return key, nil
	}
	boundary, ok := meta.BoundaryOf(key)
	if !ok {
		return "", region.Errorf(region.ErrInvalid, "%s is not a key of %s", region.Escape(key), table)
	}
	return boundary, nil
}
