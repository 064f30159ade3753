// Package meta is one level of the index: how regions become rows, and how rows become routes.
// It is used twice, for .META. and for -ROOT-, and does no I/O.
//
// Rows sort by table, start key and id. That is not the byte order of region names, so a row is
// stored under an encoding that keeps the order, and shown under the name.
package meta

import (
	"math"
	"strconv"
	"strings"

	"github.com/rootmeta/rootmeta/internal/base/tuple"
	"github.com/rootmeta/rootmeta/region"
)

// Key returns the key of a region's row.
func Key(r region.Region) string {
	return tuple.Encode(r.Table, r.Start, r.ID)
}

// Probe returns the key that a lookup starts from: the last row before it, if it is of this
// table, is the only one that can cover key.
func Probe(table, key string) string {
	return tuple.Encode(table, key, math.MaxUint64)
}

// Boundary returns the key that comes just before the rows of table that start at key. An index
// is only ever cut at such a key, so swapping a region for one with the same start is atomic.
// The last row before it is the one that covers the keys just below key.
func Boundary(table, key string) string {
	return tuple.Encode(table, key, 0)
}

// BoundaryOf returns the [Boundary] at or just before a key of an index.
func BoundaryOf(indexKey string) (boundary string, ok bool) {
	table, start, _, ok := tuple.Decode(indexKey)
	return Boundary(table, start), ok
}

// Span returns the index keys of the rows of table that start within keys.
func Span(table string, keys region.Range) region.Range {
	span := region.Range{Start: Boundary(table, keys.Start), End: table + "\x01"}
	if keys.End != "" {
		span.End = Boundary(table, keys.End)
	}
	return span
}

// TableOf returns the table that a key of an index is about.
func TableOf(indexKey string) string {
	table, _, _ := strings.Cut(indexKey, "\x00")
	return table
}

// RowName returns the region name that a row's key is shown as.
func RowName(indexKey string) string {
	table, start, id, ok := tuple.Decode(indexKey)
	if !ok {
		return region.Escape(indexKey)
	}
	return region.Region{Table: table, Range: region.Range{Start: start}, ID: id}.Name()
}

// ParseBoundary reads "table,key", as typed with escapes, into a [Boundary] of .META..
// The empty text is the start of .META., and a table's name alone is the start of that table.
func ParseBoundary(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	table, escaped, _ := strings.Cut(text, ",")
	if err := region.CheckTable(table); err != nil {
		return "", region.Errorf(region.ErrInvalid, "a key of %s is table,key: %v", region.MetaTable, err)
	}
	key, err := region.Unescape(escaped)
	if err != nil {
		return "", err
	}
	return Boundary(table, key), region.CheckKey(table, key)
}

// ParseRowName undoes [RowName]; the MD5 is optional. Text that does not end in an id is taken
// as "table,key", and gives the [Boundary] there.
func ParseRowName(text string) (string, error) {
	table, rest, _ := strings.Cut(text, ",")
	escaped, id := cutID(rest)
	if table != region.MetaTable {
		boundary, err := ParseBoundary(table + "," + escaped)
		_, start, _, _ := tuple.Decode(boundary)
		return tuple.Encode(table, start, id), err
	}
	if escaped == "" {
		return tuple.Encode(table, "", id), nil
	}
	inner, rest, _ := strings.Cut(escaped, ",")
	escaped, innerID := cutID(rest)
	boundary, err := ParseBoundary(inner + "," + escaped)
	_, start, _, _ := tuple.Decode(boundary)
	return tuple.Encode(table, tuple.Encode(inner, start, innerID), id), err
}

// cutID takes ",id" or ",id.md5." off the end of text, if it is there.
func cutID(text string) (rest string, id uint64) {
	comma := strings.LastIndexByte(text, ',')
	digits, hash, hashed := strings.Cut(text[comma+1:], ".")
	id, err := strconv.ParseUint(digits, 10, 64)
	if comma < 0 || err != nil || hashed && (len(hash) != 33 || hash[32] != '.') {
		return text, 0
	}
	return text[:comma], id
}
