package method

import (
	"github.com/tidwall/btree"

	"github.com/rootmeta/rootmeta/internal/method/gaps"
	"github.com/rootmeta/rootmeta/region"
)

// Rows are the rows of objects, as package objectrow lays them out.
type Rows interface {
	Get(row string) (value string, found bool, err error)
	// Scan is given a range that has an end.
	Scan(rows region.Range, reverse bool, yield func(row, value string) bool) error
}

// A Write is the new value of a row, or its deletion.
type Write struct {
	Value   string
	Deleted bool
}

// Writes are the writes of an overlay, by row. The zero value has none.
type Writes struct {
	byRow btree.Map[string, Write]
	// gaps are ranges in which scans have found no row, neither here nor showing through from the base.
	gaps gaps.Set
}

// Get returns the write to a row, if there is one.
func (ws *Writes) Get(row string) (w Write, written bool) { return ws.byRow.Get(row) }

// Set adds a write, and returns the one that it replaces, if any.
func (ws *Writes) Set(row string, w Write) (earlier Write, replaced bool) {
	if !w.Deleted {
		ws.gaps.Fill(row)
	}
	return ws.byRow.Set(row, w)
}

// Delete takes back the write to a row, so that the base shows again.
func (ws *Writes) Delete(row string) {
	ws.gaps.Fill(row)
	ws.byRow.Delete(row)
}

// Len returns how many rows are written.
func (ws *Writes) Len() int { return ws.byRow.Len() }

// Scan yields the writes in order of row, until yield returns false.
func (ws *Writes) Scan(yield func(row string, w Write) bool) { ws.byRow.Scan(yield) }

// An Overlay is some writes over other rows, or over none if Base is nil. It remembers the ranges that its
// deletions have emptied, so while it has writes, its base may change only in rows that those cover.
type Overlay struct {
	Base   Rows
	Writes Writes
}

// deletionsForAGap is how many deletions in a row a scan steps over before it notes them as a gap.
const deletionsForAGap = 8

// Get returns one row.
func (o *Overlay) Get(row string) (value string, found bool, err error) {
	if w, written := o.Writes.Get(row); written || o.Base == nil {
		return w.Value, written && !w.Deleted, nil
	}
	return o.Base.Get(row)
}

// Scan yields the rows of both, in order or in reverse, until yield returns false.
func (o *Overlay) Scan(rows region.Range, reverse bool, yield func(row, value string) bool) error {
	if o.Writes.Len() == 0 && o.Base != nil {
		return o.Base.Scan(rows, reverse, yield)
	}
	return (&overlayScan{Overlay: o, rows: rows, reverse: reverse, yield: yield}).run()
}

// An overlayScan goes through the writes and the base side by side, and starts afresh beyond each gap.
type overlayScan struct {
	*Overlay
	rows    region.Range // what is left
	reverse bool
	yield   func(row, value string) bool

	writes  btree.MapIter[string, Write]
	atWrite bool // writes has not run out

	last        string // the row that was yielded last, if rows still has it
	deletions   int    // how many it has stepped over in all
	lastFound   int    // what deletions was at the last row
	stop, again bool
}

func (s *overlayScan) run() (err error) {
	for s.again = true; s.again && err == nil; {
		var some bool
		if s.rows, some = s.Writes.gaps.Trim(s.rows, s.reverse); !some {
			break
		}
		s.stop, s.again = false, false
		s.seek()
		if s.Base != nil {
			err = s.Base.Scan(s.rows, s.reverse, s.baseRow)
		}
		if err == nil {
			s.flush("")
		}
	}
	return err
}

// seek goes to the first write that the scan will meet.
func (s *overlayScan) seek() {
	s.writes = s.Writes.byRow.Iter()
	switch {
	case !s.reverse:
		s.atWrite = s.writes.Seek(s.rows.Start)
	case s.writes.Seek(s.rows.End):
		s.atWrite = s.writes.Prev()
	default:
		s.atWrite = s.writes.Last()
	}
}

func (s *overlayScan) baseRow(row, value string) (more bool) {
	if hidden := s.flush(row); !s.stop && !hidden {
		s.found(row, value)
	}
	return !s.stop
}

// flush goes through the writes up to a row of the base, or with "" all, and reports whether one hides that row.
func (s *overlayScan) flush(upTo string) (hidden bool) {
	for !s.stop && s.atWrite && s.rows.Contains(s.writes.Key()) {
		row, w := s.writes.Key(), s.writes.Value()
		if upTo != "" && row != upTo && (row > upTo) != s.reverse {
			break
		}
		if hidden = row == upTo; w.Deleted {
			s.deleted(row)
		} else {
			s.found(row, w.Value)
		}
		if s.reverse {
			s.atWrite = s.writes.Prev()
		} else {
			s.atWrite = s.writes.Next()
		}
	}
	return hidden
}

func (s *overlayScan) found(row, value string) {
	s.last, s.lastFound = row, s.deletions
	s.stop = !s.yield(row, value)
}

// deleted notes a gap after every few deletions, and jumps if that joins one which lies ahead. The gap reaches back
// to the last row or to the start of the scan, so the next scan from there is spared the base's tombstones too.
func (s *overlayScan) deleted(row string) {
	s.deletions++
	if (s.deletions-s.lastFound)%deletionsForAGap != 0 {
		return
	}
	if s.last != "" {
		_, s.rows = cutAfter(s.rows, s.last, s.reverse)
		s.last = ""
	}
	passed, _ := cutAfter(s.rows, row, s.reverse)
	gap, _ := s.Writes.gaps.Add(passed)
	s.again = s.reverse && gap.Start < passed.Start || !s.reverse && gap.End > passed.End
	s.stop = s.again
}

// cutAfter divides a range into what a scan has passed once it has been at a row, and what is still ahead.
func cutAfter(rows region.Range, row string, reverse bool) (passed, ahead region.Range) {
	if reverse {
		return region.Range{Start: row, End: rows.End}, region.Range{Start: rows.Start, End: row}
	}
	next := row + "\x00"
	return region.Range{Start: rows.Start, End: next}, region.Range{Start: next, End: rows.End}
}
