package regionserver

import (
	"testing"
	"time"
)

func TestACapSlowsOnlyItsOwnTable(t *testing.T) {
	play(t, func(s *scene) {
		s.succeeds(s.open(route("", "", 1)))
		took := func(shares map[string]float64) time.Duration { // by the fake clock
			s.with(func() { s.maxRates = shares })
			time.Sleep(1400 * time.Millisecond) // The next poll comes during the calls.
			began := time.Now()
			for range 30 {
				s.answers("k", nil)
			}
			return time.Since(began)
		}
		if capped, other := took(map[string]float64{"t": 100}), took(map[string]float64{"other": 100}); capped.Round(time.Millisecond) != 190*time.Millisecond || other != 0 {
			s.Errorf("30 calls took %v at 100 a second with a burst of 11, and %v under another table's cap", capped, other)
		}
	})
}
