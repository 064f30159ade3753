// Package keysearch finds a key's place in one node of a tree, as a rule without reading the node's
// keys, each of which is a cache miss away. The route cache and a server's own regions both use it.
package keysearch

import (
	"encoding/binary"
	"iter"
	"math"
	"math/bits"
	"strings"
)

const (
	// Fanout is the most keys in a node: four cache lines of heads.
	Fanout = 32
	// headBytes is how much of a key its head holds. The eighth byte is a length.
	headBytes = 7
)

// Keys are a node's keys: distinct, in order, and never changed.
type Keys interface{ Key(i int) string }

// Heads holds what tells the keys of one node apart: the few bytes of each that follow the prefix
// that they share, side by side as integers. The first key takes no part, as whatever is below
// the second belongs to it. That keeps a table's empty first key from spoiling the prefix.
type Heads struct {
	shared int32    // bytes that all the keys but the first have in common
	prefix [52]byte // those bytes, if they fit
	heads  [Fanout - 1]uint64
}

// Index prepares the search of n keys.
func (s *Heads) Index(keys Keys, n int) {
	for i := range s.heads {
		s.heads[i] = math.MaxUint64
	}
	if n < 2 {
		return
	}
	low, high, shared := keys.Key(1), keys.Key(n-1), 0
	for shared < len(low) && low[shared] == high[shared] {
		shared++
	}
	s.shared = int32(shared)
	copy(s.prefix[:], low[:shared])
	for i := 1; i < n; i++ {
		s.heads[i-1] = head(keys.Key(i), shared)
	}
}

// head returns the bytes of key after skip, padded with zeros, and then how many there are, up to
// eight. Heads sort as their keys do, and equal heads of fewer than eight bytes mean equal keys.
func head(key string, skip int) uint64 {
	rest := len(key) - skip
	if rest > headBytes {
		return binary.BigEndian.Uint64([]byte(key[skip:skip+8]))&^0xFF | 8
	}
	if len(key) >= 8 {
		return binary.BigEndian.Uint64([]byte(key[len(key)-8:]))<<(64-8*uint(rest)) | uint64(rest)
	}
	h := uint64(rest)
	for i := range rest {
		h |= uint64(key[skip+i]) << (56 - 8*uint(i))
	}
	return h
}

// Floor returns the place of the last of keys that is at or before key, or 0 if there is none.
func (s *Heads) Floor(keys Keys, key string) int {
	shared := int(s.shared)
	if shared > 0 && (shared > len(s.prefix) || len(key) < shared || key[:shared] != string(s.prefix[:shared])) {
		if prefix := keys.Key(1)[:shared]; !strings.HasPrefix(key, prefix) {
			if key < prefix {
				return 0
			}
			return s.below(math.MaxUint64)
		}
	}
	h := head(key, shared)
	switch i := s.below(h); {
	case i == len(s.heads) || s.heads[i] != h:
		return i
	case h&0xFF <= headBytes:
		return i + 1
	default:
		return s.breakTie(keys, key, i)
	}
}

// below counts the heads that are less than h.
func (s *Heads) below(h uint64) int {
	// Two rounds of independent loads and no branch. A binary search would wait for one cache
	// line after another, and guess wrong at every other step.
	i := 8 * (less(s.heads[7], h) + less(s.heads[15], h) + less(s.heads[23], h))
	line := (*[7]uint64)(s.heads[i:])
	return i + less(line[0], h) + less(line[1], h) + less(line[2], h) + less(line[3], h) +
		less(line[4], h) + less(line[5], h) + less(line[6], h)
}

// breakTie finishes a search in which key's head equals that of the key after low.
func (s *Heads) breakTie(keys Keys, key string, low int) int {
	high := low + 1
	for high < len(s.heads) && s.heads[high] == s.heads[low] {
		high++
	}
	for low < high {
		if middle := (low + high + 1) / 2; keys.Key(middle) <= key {
			low = middle
		} else {
			high = middle - 1
		}
	}
	return low
}

// less returns 1 if a < b, and otherwise 0.
func less(a, b uint64) int {
	_, borrow := bits.Sub64(a, b, 0)
	return int(borrow)
}

// EvenParts cuts a list into as few nodes of at most limit as it can, all of about one size.
func EvenParts[T any](list []T, limit int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		parts := (len(list) + limit - 1) / limit
		for i := range parts {
			if !yield(list[i*len(list)/parts : (i+1)*len(list)/parts]) {
				return
			}
		}
	}
}
