package chunk

import (
	"sort"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// A Span describes one page.
type Span struct {
	// Start is above every key of the pages before, and at or below the first of this one.
	Start string
	// Before counts the records of the pages before.
	Before Tally
	// Where the page is in the chunk's file.
	offset, length uint32
	checksum       uint64
}

// A Chunk is a chunk in the cache. Only the index of its pages and a filter of its keys stay in memory.
// It can be read, by any number of goroutines, until its last reference is released.
type Chunk struct {
	Spans []Span
	Last  string // the highest key
	Total Tally

	keys     filter
	source   Source
	fetching *semaphore.Weighted    // held to fetch it again
	misses   int                    // pages read from the store since then; guarded by fetching
	unkept   atomic.Pointer[[]Page] // its pages, until the cache has stored them
	cache    *Cache
	name     string
	id       uint64        // short and never reused, for the keys of its pages
	ready    chan struct{} // closed once the fields above, or err, are set
	err      error
	refs     int // guarded by cache.mu
}

func (c *Chunk) index(pages []Page) {
	keys := 0
	for _, p := range pages {
		keys += p.count()
	}
	c.Spans, c.keys = make([]Span, len(pages)), newFilter(keys)
	var last string
	end := uint32(formatBytes) // of the page before
	for n, p := range pages {
		start := p.key(0)
		if n > 0 {
			start = separator(last, start)
		}
		c.Spans[n] = Span{Start: strings.Clone(start), Before: c.Total, offset: end + lengthBytes, length: uint32(len(p)), checksum: p.checksum()}
		end += lengthBytes + uint32(len(p))
		for i := range p.count() {
			r := p.record(i)
			c.keys.add(r.Key)
			c.Total, last = c.Total.Plus(r.Tally()), r.Key
		}
	}
	c.Last = strings.Clone(last)
}

// separator returns the shortest prefix of high that is above low.
func separator(low, high string) string {
	n := 0
	for n < len(low) && low[n] == high[n] {
		n++
	}
	return high[:n+1]
}

// First returns the lowest key.
func (c *Chunk) First() string { return c.Spans[0].Start }

// Through returns the tally of page n and the pages before it.
func (c *Chunk) Through(n int) Tally {
	if n+1 < len(c.Spans) {
		return c.Spans[n+1].Before
	}
	return c.Total
}

// Get returns the value of key. It seldom reads a page for a key that the chunk lacks.
func (c *Chunk) Get(key string) (value string, found bool, err error) {
	if key < c.First() || key > c.Last || !c.keys.mayHold(key) {
		return "", false, nil
	}
	cursor := c.Seek(key)
	if r, ok := cursor.Next(); ok && r.Key == key {
		return r.Value, true, nil
	}
	return "", false, cursor.err
}

// Below returns the tally of the records below key. It reads at most one page.
func (c *Chunk) Below(key string) (Tally, error) {
	if key > c.Last {
		return c.Total, nil
	}
	cursor := c.Seek(key)
	tally := c.Spans[max(cursor.n, 0)].Before
	for i := range cursor.at {
		tally = tally.Plus(cursor.page.record(i).Tally())
	}
	return tally, cursor.err
}

// A Cursor stands between two records of a chunk, or at one of its ends.
type Cursor struct {
	chunk *Chunk
	n     int // the page's number; -1 and len(Spans) are empty pages at the ends
	page  Page
	at    int
	err   error
}

// Seek returns a cursor just before the first record at or after key.
func (c *Chunk) Seek(key string) Cursor {
	cursor := Cursor{chunk: c, n: -1}
	switch {
	case key > c.Last:
		cursor.n = len(c.Spans)
	case key > c.First():
		cursor.turn(sort.Search(len(c.Spans), func(n int) bool { return c.Spans[n].Start > key }) - 1)
		cursor.at = cursor.page.search(key)
	}
	return cursor
}

// End returns a cursor after the last record.
func (c *Chunk) End() Cursor { return Cursor{chunk: c, n: len(c.Spans)} }

func (c *Cursor) turn(n int) bool {
	if c.err != nil || n < 0 || n >= len(c.chunk.Spans) {
		return false
	}
	c.n, c.at = n, 0
	c.page, c.err = c.chunk.cache.page(c.chunk, n)
	return c.err == nil
}

// Next steps over the following record and returns it.
func (c *Cursor) Next() (r Record, ok bool) {
	if c.at == c.page.count() && !c.turn(c.n+1) {
		return Record{}, false
	}
	c.at++
	return c.page.record(c.at - 1), true
}

// Prev steps over the preceding record and returns it.
func (c *Cursor) Prev() (r Record, ok bool) {
	if c.at == 0 {
		if !c.turn(c.n - 1) {
			return Record{}, false
		}
		c.at = c.page.count()
	}
	c.at--
	return c.page.record(c.at), true
}

// Err returns the error that stopped the cursor, if any did.
func (c *Cursor) Err() error { return c.err }
