package policy

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestEvenCountsEndsEvenAndThenRests(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		servers := make([]ServerLoad, rapid.IntRange(1, 6).Draw(t, "servers"))
		sum, metas := 0, 0
		for i := range servers {
			servers[i].Regions = map[string]int{}
			for k, table := range []string{"a", "b", region.MetaTable} {
				n := rapid.IntRange(0, []int{1000, 10, 5}[k]).Draw(t, table)
				servers[i].Regions[table], servers[i].Total, sum = n, servers[i].Total+n, sum+n
			}
			metas += servers[i].Regions[region.MetaTable]
		}
		excess, moves := 0, 0
		for _, h := range servers {
			excess += max(0, h.Total-sum/len(servers))
		}
		for _, s := range EvenCounts(servers, true) {
			from, to := &servers[s.From], &servers[s.To]
			if from.Regions[s.Table] < s.Count {
				t.Fatalf("%+v moves more than there is", s)
			}
			from.Regions[s.Table], from.Total = from.Regions[s.Table]-s.Count, from.Total-s.Count
			to.Regions[s.Table], to.Total, moves = to.Regions[s.Table]+s.Count, to.Total+s.Count, moves+s.Count
		}
		for _, of := range []func(ServerLoad) int{func(h ServerLoad) int { return h.Total }, func(h ServerLoad) int { return h.Regions[region.MetaTable] }} {
			if least, most := extremes(servers, of); of(servers[most])-of(servers[least]) > 1 {
				t.Fatalf("uneven: %+v", servers)
			}
		}
		if again := EvenCounts(servers, true); len(again) > 0 || moves > excess+2*metas {
			t.Fatalf("%d moves for an excess of %d, and then %+v", moves, excess, again)
		}
	})
}

func TestEvenLoadMovesOnlyWhatNarrowsTheGap(t *testing.T) {
	busy := func(rates ...float64) (h ServerLoad) {
		for _, rate := range rates {
			h.Rate, h.Loads = h.Rate+rate, append(h.Loads, &wire.Load{Route: &wire.Route{Epoch: uint64(rate)}, Rate: rate})
		}
		return h
	}
	for name, c := range map[string]struct {
		servers []ServerLoad
		want    uint64 // the rate of the region to move
	}{
		"the region nearest half the gap": {[]ServerLoad{busy(100, 450, 600), busy(200)}, 450},
		"one hot region stays":            {[]ServerLoad{busy(1000), busy(10)}, 0},
		"a small gap stands":              {[]ServerLoad{busy(500, 600), busy(900)}, 0},
		"a quiet cluster rests":           {[]ServerLoad{busy(20, 20), busy()}, 0},
	} {
		if route, _, _ := EvenLoad(c.servers, 100); route.Epoch != c.want {
			t.Errorf("%s: moved the region of rate %d, want %d", name, route.Epoch, c.want)
		}
	}
}
