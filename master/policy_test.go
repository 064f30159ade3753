package master

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/rootmeta/rootmeta/region"
)

func TestEvenCountsEndsEvenAndThenRests(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		holdings := make([]holding, rapid.IntRange(1, 6).Draw(t, "servers"))
		sum, metas := 0, 0
		for i := range holdings {
			holdings[i].regions = map[string]int{}
			for k, table := range []string{"a", "b", region.MetaTable} {
				n := rapid.IntRange(0, []int{1000, 10, 5}[k]).Draw(t, table)
				holdings[i].regions[table], holdings[i].total, sum = n, holdings[i].total+n, sum+n
			}
			metas += holdings[i].regions[region.MetaTable]
		}
		excess, moves := 0, 0
		for _, h := range holdings {
			excess += max(0, h.total-sum/len(holdings))
		}
		for _, s := range evenCounts(holdings, true) {
			from, to := &holdings[s.from], &holdings[s.to]
			if from.regions[s.table] < s.count {
				t.Fatalf("%+v moves more than there is", s)
			}
			from.regions[s.table], from.total = from.regions[s.table]-s.count, from.total-s.count
			to.regions[s.table], to.total, moves = to.regions[s.table]+s.count, to.total+s.count, moves+s.count
		}
		for _, of := range []func(holding) int{func(h holding) int { return h.total }, func(h holding) int { return h.regions[region.MetaTable] }} {
			if least, most := extremes(holdings, of); of(holdings[most])-of(holdings[least]) > 1 {
				t.Fatalf("uneven: %+v", holdings)
			}
		}
		if again := evenCounts(holdings, true); len(again) > 0 || moves > excess+2*metas {
			t.Fatalf("%d moves for an excess of %d, and then %+v", moves, excess, again)
		}
	})
}

func TestEvenLoadMovesOnlyWhatNarrowsTheGap(t *testing.T) {
	busy := func(rates ...float64) (h holding) {
		for _, rate := range rates {
			h.rate, h.busy = h.rate+rate, append(h.busy, busyRegion{region.Route{Epoch: uint64(rate)}, rate})
		}
		return h
	}
	for name, c := range map[string]struct {
		holdings []holding
		want     uint64 // the rate of the region to move
	}{
		"the region nearest half the gap": {[]holding{busy(100, 450, 600), busy(200)}, 450},
		"one hot region stays":            {[]holding{busy(1000), busy(10)}, 0},
		"a small gap stands":              {[]holding{busy(500, 600), busy(900)}, 0},
		"a quiet cluster rests":           {[]holding{busy(20, 20), busy()}, 0},
	} {
		if route, _, _ := evenLoad(c.holdings, 100); route.Epoch != c.want {
			t.Errorf("%s: moved the region of rate %d, want %d", name, route.Epoch, c.want)
		}
	}
}
