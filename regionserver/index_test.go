package regionserver

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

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

type idleHandler struct{}

func (idleHandler) Open(context.Context, Assignment) error { return nil }
func (idleHandler) Close(context.Context, Release) error   { return nil }

func BenchmarkServe(b *testing.B) {
	for _, n := range []int{1000, 100_000, 1_000_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			s, err := Join(b.Context(), newFakeCluster().config(), idleHandler{})
			if err != nil {
				b.Fatal(err)
			}
			defer func() { _ = s.Shutdown(b.Context()) }()
			routes, before, began := evenRoutes(n), heapBytes(), time.Now()
			for some := range slices.Chunk(routes, 5000) {
				s.current.Load().open(b.Context(), some, nil, false)
			}
			opening, bytes := time.Since(began), heapBytes()-before
			keys := make([]string, 1<<16)
			for i := range keys {
				keys[i] = strings.Clone(routes[rand.IntN(n)].Start)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if err := s.Serve(b.Context(), "t", keys[i%len(keys)], nothing); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(bytes)/float64(n), "B/region")
			b.ReportMetric(float64(opening.Nanoseconds())/float64(n), "ns/open")
		})
	}
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
