package region_test

import (
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestRangesAgreeWithTheKeysThatTheyHold(t *testing.T) {
	keys := []string{"", "\x00", "a", "a\x00", "b"}
	var ranges []region.Range
	for _, start := range keys {
		for _, end := range keys {
			ranges = append(ranges, region.Range{Start: start, End: end})
		}
	}
	for _, a := range ranges {
		for _, b := range ranges {
			shared := false
			for _, key := range keys {
				inBoth := a.Contains(key) && b.Contains(key)
				if shared = shared || inBoth; a.Intersect(b).Contains(key) != inBoth {
					t.Errorf("%q and %q intersect in %q, which is wrong for %q", a, b, a.Intersect(b), key)
				}
			}
			if a.Overlaps(b) != shared {
				t.Errorf("%q overlaps %q: %v", a, b, !shared)
			}
		}
	}
}

func FuzzPrefixHoldsJustTheKeysThatBeginWithIt(f *testing.F) {
	f.Add("", "a")
	f.Add("a", "b")
	f.Add("a\xff", "a\xff\xff")
	f.Add("a\xff", "b")
	f.Add("\xff\xff", "\xff\xff\xff")
	f.Add("\x7f", "\x81")
	f.Fuzz(func(t *testing.T, prefix, key string) {
		if r := region.Prefix(prefix); r.Contains(key) != strings.HasPrefix(key, prefix) {
			t.Errorf("Prefix(%q) = %q, which is wrong for %q", prefix, r, key)
		}
	})
}
