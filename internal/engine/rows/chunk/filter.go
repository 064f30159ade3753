package chunk

import "github.com/cespare/xxhash/v2"

// With keysPerWord keys to a word, a filter takes about one absent key in fifty for present.
const keysPerWord = 6

// A filter is a Bloom filter of a chunk's keys. It is made when the chunk is cached, and never
// stored. All the bits of a key are in one word, so asking costs one read of memory.
type filter []uint64

func newFilter(keys int) filter { return make(filter, keys/keysPerWord+1) }

func (f filter) place(key string) (word *uint64, mask uint64) {
	h := xxhash.Sum64String(key)
	return &f[(h>>32)*uint64(len(f))>>32], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63) | 1<<(h>>24&63)
}

func (f filter) add(key string) {
	word, mask := f.place(key)
	*word |= mask
}

func (f filter) mayHold(key string) bool {
	word, mask := f.place(key)
	return *word&mask == mask
}
