package servers

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestAServerIsBelievedOnlyAboutWhatItWasAsked(t *testing.T) {
	s := newServer(false, &wire.ServerRecord{Server: "a:1", Group: "docs", StartCode: 7})
	own := region.Route{Region: region.Region{Table: "t", Range: region.Range{Start: "m"}}, Group: "docs", Server: "a:1", StartCode: 7, Epoch: 5}
	for what, forge := range map[string]func(*region.Route){
		"another table":       func(r *region.Route) { r.Table = "u" },
		"another group":       func(r *region.Route) { r.Group = "" },
		"another server":      func(r *region.Route) { r.Server = "b:1" },
		"another incarnation": func(r *region.Route) { r.StartCode++ },
		"an epoch not drawn":  func(r *region.Route) { r.Epoch++ },
		"other keys":          func(r *region.Route) { r.Range = region.Range{End: "c"} },
		"no keys":             func(r *region.Route) { r.End = r.Start },
	} {
		forged := own
		forge(&forged)
		if got := s.Credible([]region.Route{forged, own}, "t", region.Range{Start: "c"}, own.Epoch); !slices.Equal(got, []region.Route{own}) {
			t.Errorf("%s: kept %v", what, got)
		}
	}
}

func TestOnlySoManyLoadsOfAReportAreKept(t *testing.T) {
	s := newServer(false, &wire.ServerRecord{Server: "a:1", Group: "docs", StartCode: 7})
	own := &wire.Load{Route: &wire.Route{Table: "t", Group: "docs", Server: "a:1", StartCode: 7}}
	s.believeReport(&wire.Report{Loads: slices.Repeat([]*wire.Load{own}, 4*maxLoads)})
	if got := s.status.Load.Loads; len(got) != maxLoads {
		t.Errorf("kept %d", len(got))
	}
}

func TestAGroupsCensusCannotSetTheBalancerAnEndlessTask(t *testing.T) {
	s := newServer(false, &wire.ServerRecord{Group: "docs"})
	s.believeCensus(&wire.Census{Number: 1, Regions: map[string]uint64{"t": 3, "u": 1 << 63, region.MetaTable: 1 << 30}})
	if got := s.status.Load.Regions; !maps.Equal(got, map[string]int{"t": 3}) || s.status.Load.Total != 3 {
		t.Errorf("kept %v", got)
	}
}

func TestAGroupsCensusCannotMakeCheckLookUpWhatIsNoTablesName(t *testing.T) {
	s := newServer(false, &wire.ServerRecord{Group: "docs"})
	s.believeCensus(&wire.Census{Number: 1, Regions: map[string]uint64{"db:t": 3, "": 1, ":balance": 1, "a\x00b": 1, strings.Repeat("t", 1<<16): 1}})
	if got := s.status.Load.Regions; len(got) != 1 || got["db:t"] != 3 {
		t.Errorf("kept %d tables", len(got))
	}
}

func TestAServerCannotJoinUnderANameThatIsNotPrintable(t *testing.T) {
	for name, want := range map[string]error{"a:1": nil, "a\x1b[2J:1": region.ErrInvalid, "a\nb": region.ErrInvalid} {
		if err := CheckJoin(&wire.JoinRequest{Server: name, Group: "docs", SessionTimeoutMillis: 1000}); !errors.Is(err, want) {
			t.Errorf("%q: %v", name, err)
		}
	}
}
