package locator

import (
	"fmt"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestRoutesKeepEveryBitThroughMoreOwnersThanCanBeNumbered(t *testing.T) {
	table := New(nil, 1000).Table("t")
	routes := make([]region.Route, 100)
	for i := range uint64(3 * maxOwners) {
		at := i * 7 % 100
		r := &routes[at]
		r.Table, r.Start, r.End, r.ID = "t", fmt.Sprintf("%03d", at), fmt.Sprintf("%03d", at+1), at<<57|at
		if at%3 == 0 { // A gap follows.
			r.End = r.Start + "x"
		}
		r.Server, r.StartCode, r.Epoch = "s", i, (i+1)<<40|i
		table.Learn(routes[at : at+1])
		for _, want := range []region.Route{*r, routes[(at+50)%100]} {
			if got, _ := table.Cached(want.Start); want.Table != "" && got != want {
				t.Fatalf("after %d owners: got %+v, want %+v", i, got, want)
			}
		}
	}
}
