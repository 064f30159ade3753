// Package chunk holds immutable files of sorted records: their format, and the local cache that
// serves them a page at a time. A chunk is known by its name alone, so every region of a server
// that lists it shares one copy. Nothing in the cache outlives the process.
package chunk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sort"

	"github.com/cespare/xxhash/v2"
)

// A chunk, with every fixed-width number little-endian:
//
//	chunk  = format:u8  (length:u32 page)*
//	page   = record+  offset:u16+  count:u16
//	record = key length:uvarint  key  hides:uvarint  value
//
// Keys rise throughout. A record runs from its offset to the next, or to the table of offsets.
// A record that would take a page past PageBytes starts a new one, so only a page of one record
// is larger. The image that lists a chunk holds its checksum, and a chunk is never torn.
const (
	format = 1
	// formatBytes begin a chunk, and lengthBytes come before each page.
	formatBytes, lengthBytes = 1, 4
	// PageBytes is about one 4 KiB allocation.
	PageBytes = 4000
)

// A Builder makes a chunk. The zero value is empty.
type Builder struct {
	data    []byte
	page    int // where the records of the open page begin
	offsets []uint16
}

// Add appends a record, whose key must be above every key so far.
func (b *Builder) Add(r Record) {
	if len(b.data) == 0 {
		b.data = append(b.data, format)
	}
	if len(b.offsets) > 0 && len(b.data)-b.page+2*len(b.offsets)+len(r.Key)+len(r.Value) > PageBytes {
		b.endPage()
	}
	if len(b.offsets) == 0 {
		b.data = append(b.data, 0, 0, 0, 0)
		b.page = len(b.data)
	}
	b.offsets = append(b.offsets, uint16(len(b.data)-b.page))
	b.data = binary.AppendUvarint(b.data, uint64(len(r.Key)))
	b.data = binary.AppendUvarint(append(b.data, r.Key...), uint64(r.Hides))
	b.data = append(b.data, r.Value...)
}

func (b *Builder) endPage() {
	for _, offset := range b.offsets {
		b.data = binary.LittleEndian.AppendUint16(b.data, offset)
	}
	b.data = binary.LittleEndian.AppendUint16(b.data, uint16(len(b.offsets)))
	binary.LittleEndian.PutUint32(b.data[b.page-lengthBytes:], uint32(len(b.data)-b.page))
	b.offsets = b.offsets[:0]
}

// Grow makes room for a chunk of about that many bytes of keys and values.
func (b *Builder) Grow(bytes int) {
	if b.data == nil {
		b.data = make([]byte, 0, bytes+bytes/8+PageBytes)
	}
}

// Len returns about how many bytes the chunk has, and 0 if it has no record.
func (b *Builder) Len() int { return len(b.data) }

// Finish returns the chunk, which must have a record, and leaves the builder empty.
func (b *Builder) Finish() []byte {
	b.endPage()
	data := b.data
	b.data = nil
	return data
}

// A Page is one page's bytes. Keys and values are substrings of it, so reading copies nothing.
type Page string

func (p Page) checksum() uint64 { return xxhash.Sum64String(string(p)) }

func (p Page) u16(at int) int { return int(p[at]) | int(p[at+1])<<8 }

func (p Page) count() int {
	if p == "" {
		return 0
	}
	return p.u16(len(p) - 2)
}

// bounds returns where record i begins and ends.
func (p Page) bounds(i int) (from, to int) {
	n := p.count()
	table := len(p) - 2*n - 2
	if i == n-1 {
		return p.u16(table + 2*i), table
	}
	return p.u16(table + 2*i), p.u16(table + 2*i + 2)
}

func (p Page) key(i int) string {
	from, to := p.bounds(i)
	key, _, _ := String(string(p[from:to]))
	return key
}

func (p Page) record(i int) Record {
	from, to := p.bounds(i)
	key, rest, _ := String(string(p[from:to]))
	hides, value, _ := Uvarint(rest)
	return Record{Key: key, Value: value, Hides: int64(hides)}
}

// search returns the index of the first record at or after key.
func (p Page) search(key string) int {
	return sort.Search(p.count(), func(i int) bool { return p.key(i) >= key })
}

// Uvarint takes a number off the front of s.
func Uvarint(s string) (n uint64, rest string, ok bool) {
	for i := 0; i < len(s) && i < binary.MaxVarintLen64; i++ {
		n |= uint64(s[i]&0x7F) << (7 * i)
		if s[i] < 0x80 {
			return n, s[i+1:], true
		}
	}
	return 0, "", false
}

// String takes a string, which its length precedes as a uvarint, off the front of s.
func String(s string) (field, rest string, ok bool) {
	n, s, ok := Uvarint(s)
	if !ok || n > uint64(len(s)) {
		return "", "", false
	}
	return s[:n], s[n:], true
}

// parse cuts a chunk into pages, and checks them so that later reads need not.
func parse(data []byte) ([]Page, error) {
	if len(data) < 2 || data[0] != format {
		return nil, errors.New("not a chunk of a format that this version reads")
	}
	var pages []Page
	var last string
	for rest := data[formatBytes:]; len(rest) > 0; {
		if len(rest) < lengthBytes || int64(binary.LittleEndian.Uint32(rest)) > int64(len(rest)-lengthBytes) {
			return nil, fmt.Errorf("page %d runs past the end", len(pages))
		}
		end := lengthBytes + int(binary.LittleEndian.Uint32(rest))
		p := Page(rest[lengthBytes:end])
		if !p.sound(last, len(pages) == 0) {
			return nil, fmt.Errorf("page %d does not hold sorted records", len(pages))
		}
		last = p.key(p.count() - 1)
		pages, rest = append(pages, p), rest[end:]
	}
	return pages, nil
}

// sound reports whether the page is well formed and, unless it is the first, has keys above last.
func (p Page) sound(last string, first bool) bool {
	if len(p) < 2 || p.count() == 0 || len(p) < 2*p.count()+2 {
		return false
	}
	table := len(p) - 2*p.count() - 2
	for i := range p.count() {
		from, to := p.bounds(i)
		if from > to || to > table {
			return false
		}
		key, rest, _ := String(string(p[from:to]))
		if hides, _, ok := Uvarint(rest); !ok || hides > math.MaxInt32 || key <= last && (i > 0 || !first) {
			return false
		}
		last = key
	}
	return true
}
