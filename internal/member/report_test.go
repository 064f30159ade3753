package member

import (
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestUsersRegionsDoNotHideTheLongestOfMeta(t *testing.T) {
	known, index := sizes{}, newOwned(region.Route{Region: region.Region{Table: region.MetaTable}}, nil)
	known[index] = Size{Bytes: 1, Rows: 1}
	for i := range uint64(2 * maxSizes) {
		r := route("", "", i+1)
		known[newOwned(r, nil)] = Size{Bytes: 1 + r.Epoch, Rows: 1 + r.Epoch}
	}
	known.prune()
	if largest := known.largest(); len(known) > maxSizes+1 || !slices.Contains(largest, index) || largest[0].epoch != 2*maxSizes {
		t.Errorf("%d sizes are kept, and the largest is %v", len(known), largest[0].route())
	}
}
