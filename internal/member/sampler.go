package member

import (
	"slices"
	"sync"
)

const (
	maxOffered    = 4 * countedPerTick // in one tick
	maxSamples    = 512                // kept from the latest ticks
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
