package regionserver

import (
	"slices"
	"sync"
)

const (
	maxOffered    = 4 * countedPerTick // in one tick
	maxSamples    = 512                // kept from the latest ticks
	minSamples    = 32                 // needed to name a split key
	minArenaBytes = 8 << 10
	maxArenaBytes = 1 << 20
)

// A sampler finds a key that divides a busy region's requests.
type sampler struct {
	region *owned

	mu    sync.Mutex // Calls only ever try it.
	arena []byte     // the keys offered since the last tick, copied so that nothing of the caller's is kept
	ends  []int
	full  bool

	keys []string // oldest first; guarded by the meter's lock
}

func newSampler(o *owned) *sampler {
	return &sampler{region: o, arena: make([]byte, 0, minArenaBytes), ends: make([]int, 0, maxOffered)}
}

// offer keeps the key of a call, unless it would have to wait or allocate.
func (s *sampler) offer(key string) {
	if !s.mu.TryLock() {
		return
	}
	if len(s.arena)+len(key) > cap(s.arena) {
		s.full = true
	} else if len(s.ends) < cap(s.ends) {
		s.arena = append(s.arena, key...)
		s.ends = append(s.ends, len(s.arena))
	}
	s.mu.Unlock()
}

// collect takes in what was offered.
func (s *sampler) collect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	start := 0
	for _, end := range s.ends {
		s.keys, start = append(s.keys, string(s.arena[start:end])), end
	}
	s.keys = slices.Delete(s.keys, 0, max(0, len(s.keys)-maxSamples))
	if s.full && cap(s.arena) < maxArenaBytes {
		s.arena = make([]byte, 0, 4*cap(s.arena))
	}
	s.arena, s.ends, s.full = s.arena[:0], s.ends[:0], false
}

// splitKey returns the key that best halves samples, which are in order of time, or "" if a split
// would not spread the load: one key takes most of it, or it is moving through the keys.
func splitKey(samples []string) string {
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
