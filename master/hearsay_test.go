package master

import (
	"maps"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestAServerIsBelievedOnlyAboutWhatItWasAsked(t *testing.T) {
	s := newServer(&wire.ServerRecord{Server: "a:1", Group: "docs", StartCode: 7})
	own := region.Route{Region: region.Region{Table: "t", Range: region.Range{Start: "m"}}, Group: "docs", Server: "a:1", StartCode: 7, Epoch: 5}
	for what, forge := range map[string]func(*region.Route){
		"another table":      func(r *region.Route) { r.Table = "u" },
		"another group":      func(r *region.Route) { r.Group = "" },
		"another server":     func(r *region.Route) { r.Server = "b:1" },
		"another life":       func(r *region.Route) { r.StartCode++ },
		"an epoch not drawn": func(r *region.Route) { r.Epoch++ },
		"other keys":         func(r *region.Route) { r.Range = region.Range{End: "c"} },
		"no keys":            func(r *region.Route) { r.End = r.Start },
	} {
		forged := own
		forge(&forged)
		if got := s.ownRoutes([]region.Route{forged, own}, "t", region.Range{Start: "c"}, own.Epoch); !slices.Equal(got, []region.Route{own}) {
			t.Errorf("%s: kept %v", what, got)
		}
	}
}

func TestAGroupsCensusCannotSetTheBalancerAnEndlessTask(t *testing.T) {
	s := newServer(&wire.ServerRecord{Group: "docs"})
	census := s.ownCensus(&wire.Census{Regions: map[string]uint64{"t": 3, "u": 1 << 63, region.MetaTable: 1 << 30}})
	if got := census.GetRegions(); !maps.Equal(got, map[string]uint64{"t": 3}) {
		t.Errorf("kept %v", got)
	}
}
