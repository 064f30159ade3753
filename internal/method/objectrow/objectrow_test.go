package objectrow

import (
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestRowsLieOnTheSameSideOfEveryBoundaryAsTheirObject(t *testing.T) {
	keys := []string{""}
	for i := 0; len(keys[i]) < 3; i++ {
		for _, b := range []string{"\x00", "\x01", "\x04", "\xff"} {
			keys = append(keys, keys[i]+b)
		}
	}
	for _, object := range keys[1:] {
		for part := Alarm; part < End; part++ {
			for _, rest := range keys[:21] {
				row := Key(object, part, rest)
				if o, p, r := Split(row); o != object || p != part || r != rest {
					t.Fatalf("%q splits into %q, %d, %q", row, o, p, r)
				}
				for _, boundary := range keys {
					if after := (region.Range{Start: boundary}); Rows(UIDPrefix, after).Contains(row) != after.Contains(object) {
						t.Fatalf("the boundary %q parts object %q from its row %q", boundary, object, row)
					}
				}
			}
		}
	}
}
