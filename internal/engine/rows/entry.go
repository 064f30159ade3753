package rows

import (
	"cmp"
	"encoding/binary"
	"math/bits"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// The journal's entries, in the notation of row.go:
//
//	1 opWrite = header  mutation*
//	2 opSeal  = header                     its seal is the new one
//	3 opNudge =                            changes nothing; format 1 wrote it
//	4 opRaise = version:uvarint            later versions are higher than this
//	5 opCall  = header object:string response:string mutation*      what a method wrote
//
//	header    = term:uvarint sequence:uvarint seal:string request id:string floor:string
//	mutation  = flags:uvarint key:string [if version:uvarint] [set version:uvarint] columns:string
//	flags     = 1 delete, 2 replace, 4 if version, 8 set version
//
// An entry holds what was asked, not what came of it. Applying it decides that, from nothing but
// the entries before, so every replay reaches the same results.
const (
	opWrite shard.Op = 1 + iota
	opSeal
	opNudge
	opRaise
	opCall
)

// The flags of a mutation.
const (
	flagDelete = 1 << iota
	flagReplace
	flagIfVersion
	flagSetVersion
	flagsEnd
)

// A mark orders what masters send. A region refuses a mark below the highest that it has applied, so an edit that
// a deposed master sent long ago cannot undo a later one. The zero mark is none.
type mark struct {
	term, sequence uint64
}

func markOf(m *wire.Mark) mark { return mark{m.GetTerm(), m.GetSequence()} }

func (m mark) below(other mark) bool {
	return cmp.Or(cmp.Compare(m.term, other.term), cmp.Compare(m.sequence, other.sequence)) < 0
}

type header struct {
	mark      mark
	seal      string
	requestID string
	// floor asks the region to forget the requests below it. It travels in the journal because the
	// size of the request memory depends on when checkpoints ran, and results must not.
	floor string
}

// encode returns an entry of the header and a batch.
func (h header) encode(batch *Batch) []byte {
	const headerBytes = 64
	data := binary.AppendUvarint(binary.AppendUvarint(make([]byte, 0, headerBytes+len(batch.data)), h.mark.term), h.mark.sequence)
	return append(appendString(appendString(appendString(data, h.seal), h.requestID), h.floor), batch.data...)
}

func (f *fields) header() header {
	h := header{mark: mark{f.number(), f.number()}, seal: f.text(), requestID: f.text(), floor: f.text()}
	f.bad = f.bad || h.requestID != "" && len(h.requestID) != requestIDBytes
	return h
}

type mutation struct {
	flags                 uint64
	key                   string
	ifVersion, setVersion uint64
	columns               string
}

func (f *fields) mutation() mutation {
	m := mutation{flags: f.number(), key: f.text()}
	if m.flags&flagIfVersion != 0 {
		m.ifVersion = f.number()
	}
	if m.flags&flagSetVersion != 0 {
		m.setVersion = f.number()
	}
	m.columns = f.text()
	f.bad = f.bad || m.flags >= flagsEnd || m.key == ""
	return m
}

// A Batch is mutations that take effect together, in order. The zero value is empty.
type Batch struct {
	data            []byte
	count           int
	lowest, highest string
}

// Grow makes room for about that many bytes of mutations, in an empty batch.
func (b *Batch) Grow(bytes int) {
	b.data = make([]byte, 0, min(bytes, maxBatchBytes))
}

// Put sets the columns, which must be in rising order of name, and leaves the row's others.
func (b *Batch) Put(key string, columns []Column) { b.add(mutation{key: key}, columns) }

// Replace is Put, but removes the row's other columns.
func (b *Batch) Replace(key string, columns ...Column) {
	b.add(mutation{flags: flagReplace, key: key}, columns)
}

// Delete removes a row, if it is there.
func (b *Batch) Delete(key string) { b.add(mutation{flags: flagDelete, key: key}, nil) }

func (b *Batch) add(m mutation, columns []Column) {
	if b.count++; b.count == 1 {
		b.lowest = m.key
	}
	b.lowest, b.highest = min(b.lowest, m.key), max(b.highest, m.key)
	if len(b.data) > maxBatchBytes {
		return // check refuses it.
	}
	data := appendString(binary.AppendUvarint(b.data, m.flags), m.key)
	if m.flags&flagIfVersion != 0 {
		data = binary.AppendUvarint(data, m.ifVersion)
	}
	if m.flags&flagSetVersion != 0 {
		data = binary.AppendUvarint(data, m.setVersion)
	}
	length := 0
	for _, c := range columns {
		length += stringBytes(c.Name) + stringBytes(c.Value)
	}
	data = binary.AppendUvarint(data, uint64(length))
	for _, c := range columns {
		data = appendString(appendString(data, c.Name), c.Value)
	}
	b.data = data
}

func stringBytes(s string) int { return (bits.Len(uint(len(s)|1))+6)/7 + len(s) }

// check refuses a batch that is too large, or that strays outside r.
func (b *Batch) check(r region.Region) error {
	switch {
	case b.count > maxBatchRows:
		return region.Errorf(region.ErrInvalid, "a batch has %d rows; the limit is %d", b.count, maxBatchRows)
	case len(b.data) > maxBatchBytes:
		return region.Errorf(region.ErrInvalid, "a batch is too large; the limit is %d MiB", maxBatchBytes>>20)
	case b.count == 0:
		return nil
	case b.lowest == "":
		return region.Errorf(region.ErrInvalid, "the empty key cannot be written")
	}
	for _, key := range []string{b.lowest, b.highest} {
		if !rowsOf(r).Contains(key) {
			return region.Errorf(region.ErrInvalid, "key %s is outside region %s", region.FormatKey(r.Table, key), r.Name())
		}
	}
	return nil
}
