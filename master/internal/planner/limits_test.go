package planner

import (
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

var limits = Limits{SplitBytes: 1000, MetaSplitRows: 100, SplitRate: 500, BalanceEvery: 5 * time.Second}

func load(table string, bytes, rows uint64, rate float64) Region {
	return Region{Route: region.Route{Region: region.Region{Table: table}}, Bytes: bytes, Rows: rows, Rate: rate, SizeSplitKey: "middle", RateSplitKey: "hot"}
}

func TestWhenAndWhereARegionSplits(t *testing.T) {
	oneRow := load("t", 5000, 1, 900)
	oneRow.SizeSplitKey, oneRow.RateSplitKey = "", ""
	for name, c := range map[string]struct {
		load        Region
		hotFor      time.Duration
		reason, key string
	}{
		"at its size":               {load: load("t", 1000, 1, 0)},
		"past its size":             {load("t", 1001, 1, 0), 0, "it holds 1001 bytes", "middle"},
		"many rows of a user's":     {load: load("t", 10, 101, 0)},
		".META. at its rows":        {load: load(region.MetaTable, 10, 100, 0)},
		".META. past its rows":      {load(region.MetaTable, 10, 101, 0), 0, "it holds 101 rows", "middle"},
		"hot for under two rounds":  {load: load("t", 10, 1, 900), hotFor: 10*time.Second - 1},
		"hot for two rounds":        {load("t", 10, 1, 900), 10 * time.Second, "it takes 900 requests a second", "hot"},
		"large and hot":             {load("t", 5000, 1, 900), time.Hour, "it holds 5000 bytes", "middle"},
		"nowhere to cut":            {load: oneRow, hotFor: time.Hour},
		"-ROOT-, whatever it holds": {load: load(region.RootTable, 5000, 5000, 900), hotFor: time.Hour},
	} {
		if got, due := limits.Split(c.load, c.hotFor); got.Reason != c.reason || due && got.Key != c.key {
			t.Errorf("%s: got %q at %q, want %q at %q", name, got.Reason, got.Key, c.reason, c.key)
		}
	}
}

func TestWhenNeighboursMerge(t *testing.T) {
	working := Region{Rate: 1, Load: 1600}
	for name, c := range map[string]struct {
		left, right Region
		want        bool
	}{
		"a quarter of the size":        {load("t", 200, 900, 4), load("t", 50, 900, 5), true},
		"more than that":               {load("t", 200, 1, 0), load("t", 51, 1, 0), false},
		"a fiftieth of the rate":       {load("t", 1, 1, 5), load("t", 1, 1, 5), false},
		"a quarter of the .META. rows": {load(region.MetaTable, 1, 20, 0), load(region.MetaTable, 1, 5, 0), true},
		"more than those":              {load(region.MetaTable, 1, 20, 0), load(region.MetaTable, 1, 6, 0), false},
		"few calls, and much work":     {working, load("t", 1, 1, 0), false},
	} {
		if _, got := limits.Merge(c.left, c.right); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
