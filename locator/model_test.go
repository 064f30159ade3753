package locator_test

import (
	"errors"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// TestMain fixes the seed. -rapid.seed on the command line chooses another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// anyKey draws keys that share long prefixes, tie in their heads, and differ in trailing zeros.
func anyKey() *rapid.Generator[string] {
	parts := rapid.SampledFrom([]string{"\x00", "\xff", ",", "a", "b", "1234567", "a long prefix/"})
	return rapid.Map(rapid.SliceOfN(parts, 0, 5), func(parts []string) string { return strings.Join(parts, "") })
}

func drawBoundaries(t *rapid.T, most int) []string {
	n := rapid.IntRange(0, most).Draw(t, "boundaries")
	keys := rapid.SliceOfN(anyKey(), n, n).Draw(t, "keys")
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool { return key == "" })
}

// A model is the cache's rules over a plain list.
type model []region.Route

func (m *model) learn(r region.Route) {
	overlaps := func(held region.Route) bool { return held.Overlaps(r.Range) }
	if !slices.ContainsFunc(*m, func(held region.Route) bool { return overlaps(held) && held.Epoch > r.Epoch }) {
		*m = append(slices.DeleteFunc(*m, overlaps), r)
	}
}

func (m *model) get(key string) (region.Route, bool) {
	if i := slices.IndexFunc(*m, func(r region.Route) bool { return r.Contains(key) }); i >= 0 {
		return (*m)[i], true
	}
	return region.Route{}, false
}

func TestCacheAgreesWithAPlainList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := locator.New(nil, 0)
		table := l.Table("t")
		var m model
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			routes := tile(drawBoundaries(t, 80))
			stride, epoch := rapid.IntRange(1, 3).Draw(t, "stride"), rapid.Uint64Range(1, 6).Draw(t, "epoch")
			var batch []region.Route
			for i := rapid.IntRange(0, len(routes)-1).Draw(t, "first"); i < len(routes); i += stride {
				routes[i].Epoch = epoch
				batch = append(batch, routes[i])
				m.learn(routes[i])
			}
			table.Learn(batch)

			refused := rapid.SampledFrom(m).Draw(t, "refused")
			refused.Epoch = rapid.Uint64Range(1, 6).Draw(t, "refused epoch")
			table.Invalidate(refused)
			m = slices.DeleteFunc(m, func(r region.Route) bool { return r == refused })

			for _, r := range slices.Concat(routes, m) {
				for _, key := range []string{r.Start, r.Start + "\x00", r.End} {
					want, wantOK := m.get(key)
					if got, ok := table.Cached(key); ok != wantOK || got != want {
						t.Fatalf("Cached(%q) = %+v, want %+v", key, got, want)
					}
				}
			}
			if got := l.Stats().Routes; got != len(m) {
				t.Fatalf("%d routes counted, want %d", got, len(m))
			}
		}
	})
}

func TestDeepTreeAgreesWithAPlainList(t *testing.T) {
	keys := numbered(8000)
	routes, table := tile(keys), locator.New(nil, 0).Table("t")
	for i := range routes {
		at := i * 7919 % len(routes)
		table.Learn(routes[at : at+1])
	}
	wide := routes[1000]
	wide.End, wide.Epoch = routes[7000].End, 1<<20
	table.Learn([]region.Route{wide})
	for _, want := range routes {
		key := want.Start
		if wide.Contains(key) {
			want = wide
		}
		if got, _ := table.Cached(key); got != want {
			t.Fatalf("Cached(%q) = %v, want %v", key, got, want)
		}
		if got, _ := table.Before(t.Context(), key+"\x00"); got != want {
			t.Fatalf("Before(just after %q) = %v, want %v", key, got, want)
		}
	}
}

func TestLookupsAgreeWithTheRowsAsBothLevelsChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		x := newIndex()
		x.cut("s", "m")
		x.cut("t1", "m")
		table := locator.New(x, rapid.SampledFrom([]int{1, 10, 0}).Draw(t, "capacity")).Table("t")
		for range 3 {
			truth := model(x.cut("t", drawBoundaries(t, 40)...))
			cuts := drawBoundaries(t, 8)
			for i, key := range cuts {
				cuts[i] = meta.Boundary("t", key)
			}
			x.cut(region.MetaTable, cuts...)

			// settle retries as a client does: each attempt evicts at least one stale route.
			settle := func(lookUp func() ([]region.Route, error)) []region.Route {
				for range 100 {
					routes, err := lookUp()
					if err != nil && !errors.Is(err, region.ErrStaleRoute) {
						t.Fatal(err)
					}
					current := err == nil
					for _, r := range routes {
						if !slices.Contains(truth, r) {
							table.Invalidate(r)
							current = false
						}
					}
					if current {
						return routes
					}
				}
				t.Fatal("the lookup never settled")
				return nil
			}
			for _, key := range rapid.SliceOfN(anyKey(), 4, 4).Draw(t, "single keys") {
				got := settle(func() ([]region.Route, error) {
					below, err := table.Before(t.Context(), key)
					at, err2 := table.Locate(t.Context(), key)
					return []region.Route{below, at}, errors.Join(err, err2)
				})
				reaches := got[0].End == "" || key != "" && got[0].End >= key
				if !reaches || key != "" && got[0].Start >= key || !got[1].Contains(key) {
					t.Fatalf("below and at %q: %+v", key, got)
				}
			}
			keys := rapid.SliceOfN(anyKey(), 0, 20).Draw(t, "many keys")
			for i, r := range settle(func() ([]region.Route, error) { return table.LocateMany(t.Context(), keys) }) {
				if !r.Contains(keys[i]) {
					t.Fatalf("route of %q: %+v", keys[i], r)
				}
			}
		}
	})
}

func FuzzCachedFindsTheRouteOfAnyKey(f *testing.F) {
	f.Add("a|a\x00|a\x00\x00|b", "a\x00")
	f.Add("prefix-12345678a|prefix-12345678b|prefix-2", "prefix-12345678ab")
	f.Fuzz(func(t *testing.T, boundaries, key string) {
		keys := strings.FieldsFunc(boundaries, func(c rune) bool { return c == '|' })
		slices.Sort(keys)
		routes, table := model(tile(slices.Compact(keys))), locator.New(nil, 0).Table("t")
		table.Learn(routes)
		want, _ := routes.get(key)
		if got, _ := table.Cached(key); got != want {
			t.Errorf("Cached(%q) = %+v, want %+v", key, got, want)
		}
	})
}
