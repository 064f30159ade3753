package gaps

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestASetKnowsWhatItWasTold(t *testing.T) {
	// Each key is followed by the very next one, so that every range is a run of these.
	var keys []string
	for key := ""; len(keys) < 40; key += "\x00" {
		keys = append(keys, key)
	}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var s Set
		empty := make([]bool, len(keys))
		for range 60 {
			from := random.IntN(len(keys) - 1)
			to := min(from+1+random.IntN(8), len(keys)-1)
			span := region.Range{Start: keys[from], End: keys[to]}
			unknown := make([]bool, len(keys))
			for _, part := range s.Unknown(span) {
				for i := len(part.Start); i < len(part.End); i++ {
					unknown[i] = true
				}
			}
			for i := range keys {
				if want := from <= i && i < to && !empty[i]; unknown[i] != want {
					t.Fatalf("seed %d: key %d is unknown in [%d, %d): %v", seed, i, from, to, unknown[i])
				}
			}
			first, last := slices.Index(unknown, true), to-1
			for last >= 0 && !unknown[last] {
				last--
			}
			forward, some := s.Trim(span, false)
			backward, someBackward := s.Trim(span, true)
			if some != (first >= 0) || some != someBackward || some && (len(forward.Start) != first || len(backward.End) != last+1) {
				t.Fatalf("seed %d: [%d, %d) is trimmed to %q and %q", seed, from, to, forward, backward)
			}
			if random.IntN(3) > 0 {
				s.Fill(keys[from])
				empty[from] = false
				continue
			}
			if _, news := s.Add(span); news != some {
				t.Fatalf("seed %d: [%d, %d) was news: %v", seed, from, to, news)
			}
			for i := from; i < to; i++ {
				empty[i] = true
			}
		}
	}
}

func TestASetStaysWithinItsBound(t *testing.T) {
	var s Set
	s.Add(region.Range{Start: "a", End: "b"})
	for i := range 30_000 {
		s.Fill(fmt.Sprintf("a%09d", i))
		s.Add(region.Range{Start: fmt.Sprintf("c%09d", i), End: fmt.Sprintf("c%09d.", i)})
	}
	bytes := 0
	for gap := range s.All {
		bytes += size(gap)
	}
	if bytes > maxBytes || bytes < maxBytes*9/10 {
		t.Errorf("it holds %d bytes; want nearly %d", bytes, maxBytes)
	}
}
