package meta_test

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

var route = region.Route{
	Region: region.Region{Table: "t", UID: "u1", Range: region.Range{Start: "a\x00", End: "b,c,\xff"}, ID: 5},
	Group:  "docs", Server: "app:1", Endpoint: "app:1", StartCode: 6, Epoch: 7,
}

func TestRouteSurvivesItsRow(t *testing.T) {
	unassigned := region.Route{Region: region.Region{Table: region.MetaTable, UID: "meta", ID: 1}}
	for _, want := range []region.Route{route, unassigned} {
		if got, err := meta.Decode(meta.Key(want.Region), meta.Columns(want)); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
	var names []string
	for name := range meta.Columns(route) {
		names = append(names, name)
	}
	if !slices.IsSorted(names) {
		t.Errorf("columns come in the order %q", names)
	}
}

func TestRowThatHoldsNoRouteIsDamaged(t *testing.T) {
	for _, name := range []string{meta.ColumnEpoch, meta.ColumnRegionInfo, meta.ColumnStartCode} {
		columns := maps.Collect(meta.Columns(route))
		columns[name] = "junk"
		if _, err := meta.Decode(meta.Key(route.Region), maps.All(columns)); !errors.Is(err, region.ErrDamaged) {
			t.Errorf("junk in %s: %v", name, err)
		}
	}
	if _, err := meta.Decode("junk", meta.Columns(route)); !errors.Is(err, region.ErrDamaged) {
		t.Errorf("junk for a key: %v", err)
	}
}
