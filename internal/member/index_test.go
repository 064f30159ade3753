package member

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestTheIndexAgreesWithAList(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	key := func() string { // Ties in the first eight bytes, and keys that differ only in trailing zeros.
		var b strings.Builder
		for range rng.IntN(7) {
			b.WriteString([]string{"\x00", "a", "\xff", "a-long-part/", "b"}[rng.IntN(5)])
		}
		return b.String()
	}
	var universe []*owned
	for _, table := range []string{"s", "t"} {
		keys := make([]string, 6000)
		for i := range keys[1:] {
			keys[i] = key()
		}
		slices.Sort(keys)
		keys = append(slices.Compact(keys), "")
		for i, start := range keys[:len(keys)-1] {
			r := route(start, keys[i+1], 1)
			r.Table = table
			universe = append(universe, newOwned(r, nil))
		}
	}

	var x index
	in := map[*owned]bool{}
	for round := range 60 {
		adding, share, from := rng.IntN(2) == 0, []float64{0.01, 0.5, 1}[rng.IntN(3)], rng.IntN(len(universe))*rng.IntN(2)
		var picked []*owned
		for _, o := range universe[from:] {
			if in[o] != adding && rng.Float64() < share {
				picked, in[o] = append(picked, o), adding
			}
		}
		rng.Shuffle(len(picked), func(i, j int) { picked[i], picked[j] = picked[j], picked[i] })
		if adding {
			x.add(picked...)
		} else {
			x.remove(picked...)
		}

		list := slices.DeleteFunc(slices.Clone(universe), func(o *owned) bool { return !in[o] })
		if !slices.Equal(x.all(), list) || x.size() != len(list) {
			t.Fatalf("round %d: the index has %d regions, want %d", round, x.size(), len(list))
		}
		for _, o := range universe {
			if found := x.find(o.table(), o.start()); (found == o) != in[o] || found != o && found != nil {
				t.Fatalf("round %d: find(%q) = %v", round, o.start(), found)
			}
		}
		for range 5 {
			keys := region.Range{Start: key(), End: key()}
			want := slices.DeleteFunc(slices.Clone(list), func(o *owned) bool { return o.table() != "t" || !o.route().Overlaps(keys) })
			if got := slices.Collect(x.overlapping("t", keys)); !slices.Equal(got, want) {
				t.Fatalf("round %d: %d regions overlap %q, want %d", round, len(got), keys, len(want))
			}
		}
	}
}
