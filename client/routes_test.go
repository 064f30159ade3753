package client_test

import (
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// listRoutes checks that each route starts where the one before ended, and that they cover keys.
func listRoutes(t *testing.T, table *client.Table, keys region.Range, after func(int)) []region.Route {
	t.Helper()
	routes, err := drain(table.Routes(t.Context(), keys), after)
	if err != nil || len(routes) == 0 {
		t.Fatalf("listed %v, %v", routes, err)
	}
	for i, r := range routes[1:] {
		if r.Start != routes[i].End || r.Start == "" {
			t.Fatalf("%q follows %q", r.Range, routes[i].Range)
		}
	}
	if all := (region.Range{Start: routes[0].Start, End: routes[len(routes)-1].End}); all.Intersect(keys) != keys {
		t.Fatalf("the listing covers %q of %q", all, keys)
	}
	return routes
}

func TestRoutesListsARangeAcrossMetaRegions(t *testing.T) {
	f := onLoopback(t)
	keys := numberedKeys(20)
	routes := f.create("t", keys...)
	f.create("t1")
	index := f.reshape(region.MetaTable, metaNode, "", meta.Boundary("t", keys[4]+"a"), meta.Boundary("t", keys[4]+"b"), meta.Boundary("t", keys[9]), "")
	c := f.dial()
	for _, test := range []struct {
		table string
		keys  region.Range
		want  []region.Route
	}{
		{"t", region.Range{}, routes},
		{"t", region.Range{Start: keys[4] + "c", End: keys[12]}, routes[5:13]},
		{"t", region.Range{Start: keys[2], End: keys[2] + "!"}, routes[3:4]},
		{region.MetaTable, region.Range{}, index},
	} {
		if got := listRoutes(t, c.Table(test.table), test.keys, nil); !slices.Equal(got, test.want) {
			t.Errorf("%s %q: got %v, want %v", test.table, test.keys, got, test.want)
		}
	}
	if got := listRoutes(t, c.Table(region.RootTable), region.Range{}, nil); got[0].Name() != "-ROOT-,,0" {
		t.Errorf("got %v", got)
	}
}

func TestRoutesYieldsEachRangeOnceWhileBothLevelsChange(t *testing.T) {
	f := onLoopback(t)
	keys := numberedKeys(60)
	f.create("t", keys...)
	table := f.dial().Table("t")
	for stride := 2; stride < 6; stride++ {
		listRoutes(t, table, region.Range{}, func(n int) {
			bounds := []string{""}
			for i := n % stride; i < len(keys); i += 1 + n%stride {
				bounds = append(bounds, keys[i])
			}
			f.reshape("t", dataNode, append(bounds, "")...)
			f.reshape(region.MetaTable, metaNode, "", meta.Boundary("t", keys[n*7%len(keys)]), "")
		})
	}
}

func TestRoutesPassesOverTheOtherSideOfAChangeInFlight(t *testing.T) {
	f := onLoopback(t)
	routes := f.create("t", "c", "m")
	f.edit(func() { f.putRow("t", dataNode, region.Range{Start: "g", End: "m"}) })
	if got := listRoutes(t, f.dial().Table("t"), region.Range{}, nil); !slices.Equal(got, routes) {
		t.Errorf("got %v, want %v", got, routes)
	}
}

func TestWarmMakesEveryLookupAHit(t *testing.T) {
	f := onLoopback(t)
	routes := f.create("t", numberedKeys(100)...)
	table := f.dial().Table("t")
	if n, err := table.Warm(t.Context(), region.Range{}); err != nil || n != len(routes) {
		t.Fatalf("got %d, %v", n, err)
	}
	f.takeCalls()
	for _, r := range routes {
		wantLocated(t, table, r.Start, r)
	}
	f.wantCalls()
}
