// Package keysample says, from a sample of a region's requests, where a split would divide its load.
// Samples are keys, in order of time.
package keysample

import (
	"math"
	"slices"
)

const (
	minSamples = 32
	// SplitPoints come at every 1/steps of the samples, and on both sides of a key that has that much.
	steps = 64
	// If the share below some key differs by more than maxDrift between the older and the newer samples, the load is on the move.
	maxDrift = 0.35
)

// A SplitPoint is a key at which a region could be split, and the share of its load that lies below.
type SplitPoint struct {
	Key   string
	Below float64
}

// SplitPoints returns some points in order. There are none for one key, or for keys that keep rising: a split would leave their load behind.
func SplitPoints(samples []string) (points []SplitPoint) {
	if len(samples) < minSamples {
		return nil
	}
	sorted, older := slices.Sorted(slices.Values(samples)), slices.Sorted(slices.Values(samples[:len(samples)/2]))
	step, last := max(len(sorted)/steps, 2), 0
	for from, to := 0, 0; from < len(sorted); from = to {
		for to < len(sorted) && sorted[to] == sorted[from] {
			to++
		}
		if from == 0 || from-last < step && to-from < step {
			continue
		}
		old, _ := slices.BinarySearch(older, sorted[from])
		if math.Abs(float64(old)/float64(len(older))-float64(from-old)/float64(len(sorted)-len(older))) > maxDrift {
			return nil
		}
		points, last = append(points, SplitPoint{sorted[from], float64(from) / float64(len(sorted))}), from
	}
	return points
}

// Halve returns the key that best halves samples, which are in order of time, or "" if a split
// would not spread the load: one key takes most of it, or it is moving through the keys.
func Halve(samples []string) string {
	if len(samples) < minSamples {
		return ""
	}
	sorted, half := slices.Sorted(slices.Values(samples)), len(samples)/2
	low, high := half, half // The run of keys that equal the median.
	for low > 0 && sorted[low-1] == sorted[half] {
		low--
	}
	for high < len(sorted) && sorted[high] == sorted[half] {
		high++
	}
	if high-low > half {
		return ""
	}
	key := sorted[low]
	if high < len(sorted) && high-half < half-low {
		key = sorted[high]
	}
	if !divides(key, samples[:half]) || !divides(key, samples[half:]) {
		return ""
	}
	return key
}

// divides reports whether a fair share of samples lies on each side of key.
func divides(key string, samples []string) bool {
	const minShare = 8 // One in this many.
	below := 0
	for _, sample := range samples {
		if sample < key {
			below++
		}
	}
	return minShare*min(below, len(samples)-below) >= len(samples)
}
