package chunk

import (
	"sort"
	"strings"
)

// A Tally counts records, and the bytes of their keys and values.
type Tally struct {
	Rows, Bytes int64
}

// A Span describes one page.
type Span struct {
	// Start is above every key of the pages before, and at or below the first of this one.
	Start string
	// Before counts the records of the pages before.
	Before Tally
	length int
}

// A Chunk is a chunk in the cache. Only the index of its pages stays in memory.
// It can be read, by any number of goroutines, until its last reference is released.
type Chunk struct {
	Spans []Span
	Last  string // the highest key
	Total Tally

	cache *Cache
	name  string
	id    uint64        // short and never reused, for the keys of its pages
	ready chan struct{} // closed once the fields above, or err, are set
	err   error
	refs  int // guarded by cache.mu
}

func (c *Chunk) index(pages []page) {
	c.Spans = make([]Span, len(pages))
	var last string
	for n, p := range pages {
		start, _ := p.record(0)
		if n > 0 {
			start = separator(last, start)
		}
		c.Spans[n] = Span{Start: strings.Clone(start), Before: c.Total, length: len(p)}
		for i := range p.count() {
			key, value := p.record(i)
			c.Total.add(key, value)
			last = key
		}
	}
	c.Last = strings.Clone(last)
}

func (t *Tally) add(key, value string) {
	t.Rows++
	t.Bytes += int64(len(key) + len(value))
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

// Get returns the value of key, and "" if there is none.
func (c *Chunk) Get(key string) (string, error) {
	if key < c.First() || key > c.Last {
		return "", nil
	}
	cursor := c.Seek(key)
	if k, value, ok := cursor.Next(); ok && k == key {
		return value, nil
	}
	return "", cursor.err
}

// Below returns the tally of the records below key. It reads at most one page.
func (c *Chunk) Below(key string) (Tally, error) {
	if key > c.Last {
		return c.Total, nil
	}
	cursor := c.Seek(key)
	tally := c.Spans[max(cursor.n, 0)].Before
	for i := range cursor.at {
		tally.add(cursor.page.record(i))
	}
	return tally, cursor.err
}

// A Cursor stands between two records of a chunk, or at one of its ends.
type Cursor struct {
	chunk *Chunk
	n     int // the page's number; -1 and len(Spans) are empty pages at the ends
	page  page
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
func (c *Cursor) Next() (key, value string, ok bool) {
	if c.at == c.page.count() && !c.turn(c.n+1) {
		return "", "", false
	}
	key, value = c.page.record(c.at)
	c.at++
	return key, value, true
}

// Prev steps over the preceding record and returns it.
func (c *Cursor) Prev() (key, value string, ok bool) {
	if c.at == 0 {
		if !c.turn(c.n - 1) {
			return "", "", false
		}
		c.at = c.page.count()
	}
	c.at--
	key, value = c.page.record(c.at)
	return key, value, true
}

// Err returns the error that stopped the cursor, if any did.
func (c *Cursor) Err() error { return c.err }
