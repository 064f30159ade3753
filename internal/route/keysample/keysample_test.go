package keysample

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

func samples(key func(i int) int) (keys []string) {
	for i := range 512 {
		keys = append(keys, fmt.Sprintf("%04d", key(i)))
	}
	return keys
}

func TestAHotKeyHasACutOnEachSide(t *testing.T) {
	points := SplitPoints(samples(func(i int) int {
		if i%2 == 0 {
			return 500
		}
		return i * 7919 % 1000
	}))
	i := slices.IndexFunc(points, func(c SplitPoint) bool { return c.Key == "0500" })
	if i < 0 || len(points) > 2*steps || math.Abs(points[i+1].Below-points[i].Below-0.5) > 0.01 {
		t.Errorf("got %v", points)
	}
}

func TestALoadThatNoSplitWouldDivideHasNoCuts(t *testing.T) {
	for name, keys := range map[string][]string{
		"one key":      samples(func(int) int { return 7 }),
		"rising keys":  samples(func(i int) int { return i }),
		"falling keys": samples(func(i int) int { return 1000 - i }),
		"few samples":  {"a", "b", "a", "b"},
	} {
		if points := SplitPoints(keys); len(points) > 0 {
			t.Errorf("%s: got %v", name, points)
		}
	}
}
