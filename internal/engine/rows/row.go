package rows

import (
	"encoding/binary"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
)

// A row is stored under its key, in memory and in chunks alike, as
//
//	row     = version:uvarint  columns
//	columns = (name:string value:string)*    in rising order of name
//	string  = length:uvarint  bytes
//
// The empty string stands for no row.

// A Row is a row as it was read. Its strings share memory with its neighbours'.
type Row struct {
	Key     string
	Version uint64
	columns string
}

// A Column is one column of a row to be written.
type Column struct {
	Name, Value string
}

func decodeRow(key, stored string) Row {
	version, columns, _ := chunk.Uvarint(stored)
	return Row{Key: key, Version: version, columns: columns}
}

// Columns yields each column's name and value, in order of name.
func (r Row) Columns(yield func(name, value string) bool) {
	for rest := r.columns; rest != ""; {
		var name, value string
		name, value, rest = nextColumn(rest)
		if !yield(name, value) {
			return
		}
	}
}

func nextColumn(columns string) (name, value, rest string) {
	if len(columns) > 0 && columns[0] < 0x80 { // Most names and values are so short that each length is one byte.
		if at := 1 + int(columns[0]); at < len(columns) && columns[at] < 0x80 {
			if end := at + 1 + int(columns[at]); end <= len(columns) {
				return columns[1:at], columns[at+1 : end], columns[end:]
			}
		}
	}
	name, rest, _ = chunk.String(columns)
	value, rest, _ = chunk.String(rest)
	return name, value, rest
}

// storedBytes is what a row adds to the size of its region.
func storedBytes(key, stored string) int64 { return chunk.Record{Key: key, Value: stored}.Size() }

// mergeColumns appends the columns of newer, and those of older that newer lacks.
// It also returns how many there are, and the bytes of their names and values.
func mergeColumns(dst []byte, older, newer string) (merged []byte, count, bytes int) {
	for older != "" || newer != "" {
		oldName, oldValue, oldRest := nextColumn(older)
		name, value, rest := nextColumn(newer)
		encoded := newer[:len(newer)-len(rest)]
		switch {
		case older != "" && newer != "" && oldName == name:
			older, newer = oldRest, rest
		case newer == "" || older != "" && oldName < name:
			name, value, encoded = oldName, oldValue, older[:len(older)-len(oldRest)]
			older = oldRest
		default:
			newer = rest
		}
		dst = append(dst, encoded...)
		count++
		bytes += len(name) + len(value)
	}
	return dst, count, bytes
}

func appendString[S string | []byte](dst []byte, s S) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// fields reads a run of numbers and strings. After one that is cut short, bad stays set.
type fields struct {
	rest string
	bad  bool
}

func (f *fields) number() uint64 {
	n, rest, ok := chunk.Uvarint(f.rest)
	f.rest, f.bad = rest, f.bad || !ok
	return n
}

func (f *fields) text() string {
	s, rest, ok := chunk.String(f.rest)
	f.rest, f.bad = rest, f.bad || !ok
	return s
}
