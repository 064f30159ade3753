package policy

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func TestWhereATableMayBeCut(t *testing.T) {
	row := meta.Key(region.Region{Table: "t", Range: region.Range{Start: "m"}, ID: 7})
	for _, c := range []struct {
		table, key, want string
		err              error
	}{
		{"t", "m", "m", nil},
		{region.RootTable, "", "", region.ErrInvalid},
		{region.MetaTable, "", "", nil},
		{region.MetaTable, row, meta.Boundary("t", "m"), nil}, // never between two rows that start at one key
		{region.MetaTable, "m", "", region.ErrInvalid},
	} {
		if got, err := BoundaryAt(c.table, c.key); got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s at %q: got %q, %v", c.table, c.key, got, err)
		}
	}
}
