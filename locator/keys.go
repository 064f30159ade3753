package locator

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strings"
)

const (
	// fanout is the most keys in a node: four cache lines of heads.
	fanout = 32
	// headBytes is how much of a key its head holds. The eighth byte is a length.
	headBytes = 7
)

// sortedKeys is an immutable list of keys that is searched, as a rule, without reading them.
//
// What tells the keys of one node apart comes just after the prefix that they share, so those few
// bytes of each are kept side by side as integers. The first key takes no part: whatever is below
// the second belongs to it. That keeps a table's empty first key from spoiling the prefix.
type sortedKeys struct {
	text   string // the keys run together; their holder may put more after them
	shared int32  // bytes that all the keys but the first have in common
	// Key i is text[offsets[i]:offsets[i+1]].
	offsets [fanout + 1]uint32
	prefix  [48]byte // the shared bytes, if they fit: text is a cache miss away
	heads   [fanout - 1]uint64
}

// index prepares the search of n keys, once text and offsets are set.
func (s *sortedKeys) index(n int) {
	for i := range s.heads {
		s.heads[i] = math.MaxUint64
	}
	if n < 2 {
		return
	}
	low, high, shared := s.key(1), s.key(n-1), 0
	for shared < len(low) && low[shared] == high[shared] {
		shared++
	}
	s.shared = int32(shared)
	copy(s.prefix[:], low[:shared])
	for i := 1; i < n; i++ {
		s.heads[i-1] = head(s.key(i), shared)
	}
}

func (s *sortedKeys) key(i int) string {
	return s.text[s.offsets[i]:s.offsets[i+1]]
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

// floor returns the place of the last key at or before key, or 0 if there is none.
func (s *sortedKeys) floor(key string) int {
	shared := int(s.shared)
	if shared > len(s.prefix) || len(key) < shared || key[:shared] != string(s.prefix[:shared]) {
		if prefix := s.key(1)[:shared]; !strings.HasPrefix(key, prefix) {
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
		return s.breakTie(key, i)
	}
}

// below counts the heads that are less than h.
func (s *sortedKeys) below(h uint64) int {
	// Two rounds of independent loads and no branch. A binary search would wait for one cache
	// line after another, and guess wrong at every other step.
	i := 8 * (less(s.heads[7], h) + less(s.heads[15], h) + less(s.heads[23], h))
	line := (*[7]uint64)(s.heads[i:])
	return i + less(line[0], h) + less(line[1], h) + less(line[2], h) + less(line[3], h) +
		less(line[4], h) + less(line[5], h) + less(line[6], h)
}

// breakTie finishes a search in which key's head equals that of the key after low.
func (s *sortedKeys) breakTie(key string, low int) int {
	high := low + 1
	for high < len(s.heads) && s.heads[high] == s.heads[low] {
		high++
	}
	for low < high {
		if middle := (low + high + 1) / 2; s.key(middle) <= key {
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
