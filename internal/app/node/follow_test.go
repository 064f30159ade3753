package node

import "testing"

func TestCopiesRestFromTheStartOfAFloodUntilAQuietReview(t *testing.T) {
	served := 0
	gauge := floodGauge{served: func() int { return served }}
	for i, step := range []struct {
		served          int
		rising, flooded bool
	}{
		{floodRegions - 1, false, false},
		{2*floodRegions - 1, true, true},
		{2 * floodRegions, true, false},
		{2 * floodRegions, false, false},
		{0, true, true},
	} {
		served = step.served
		if rising, flooded := gauge.rising(), gauge.review(); rising != step.rising || flooded != step.flooded {
			t.Errorf("step %d: rising is %v and flooded %v; want %+v", i, rising, flooded, step)
		}
	}
}
