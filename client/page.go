package client

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rootmeta/rootmeta/internal/wire"
)

var errBadPage = errors.New("the server has sent a page of rows that cannot be decoded")

// yieldRows yields the rows of a page, and reports whether the scan goes on.
func yieldRows(page *wire.ScanResponse, yield func(Row, error) bool) bool {
	for _, row := range page.GetRows() {
		if !yield(rowOf(row), nil) {
			return false
		}
	}
	for u := (unpacker{rest: page.GetPacked().GetData()}); len(u.rest) > 0; {
		row := u.row()
		if u.bad {
			yield(Row{}, errBadPage)
			return false
		}
		if !yield(row, nil) {
			return false
		}
	}
	return true
}

// An unpacker reads [wire.PackedRows]. After a field that is cut short, bad stays set.
type unpacker struct {
	rest []byte
	bad  bool
	name string // of the last column, which the next row is likely to have too
}

// row copies each string, so that one which the reader keeps does not keep the whole page in memory.
func (u *unpacker) row() Row {
	row := Row{Key: string(u.bytes()), Version: u.number(), Columns: map[string]string{}}
	columns := unpacker{rest: u.bytes()}
	for len(columns.rest) > 0 {
		if name := columns.bytes(); string(name) != u.name {
			u.name = string(name)
		}
		row.Columns[u.name] = string(columns.bytes())
	}
	u.bad = u.bad || columns.bad
	return row
}

func (u *unpacker) bytes() []byte {
	value, size := protowire.ConsumeBytes(u.rest)
	u.skip(size)
	return value
}

func (u *unpacker) number() uint64 {
	value, size := protowire.ConsumeVarint(u.rest)
	u.skip(size)
	return value
}

func (u *unpacker) skip(size int) {
	if size < 0 {
		size, u.bad = len(u.rest), true
	}
	u.rest = u.rest[size:]
}
