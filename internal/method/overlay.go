package method

import (
	"github.com/tidwall/btree"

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

// An Overlay is some writes over other rows, or over none if Base is nil.
type Overlay struct {
	Base   Rows
	Writes btree.Map[string, Write]
}

// Get returns one row.
func (o *Overlay) Get(row string) (value string, found bool, err error) {
	if w, written := o.Writes.Get(row); written || o.Base == nil {
		return w.Value, written && !w.Deleted, nil
	}
	return o.Base.Get(row)
}

// Scan yields the rows of both, in order or in reverse, until yield returns false.
func (o *Overlay) Scan(rows region.Range, reverse bool, yield func(row, value string) bool) (err error) {
	writes := o.Writes.Iter()
	step, ok := writes.Next, false
	if !reverse {
		ok = writes.Seek(rows.Start)
	} else if step = writes.Prev; writes.Seek(rows.End) {
		ok = writes.Prev()
	} else {
		ok = writes.Last()
	}
	more := true
	// flush yields the writes up to a row of the base, or with "" all, and reports whether one hides that row.
	flush := func(upTo string) (hidden bool) {
		for ; more && ok && rows.Contains(writes.Key()); ok = step() {
			row, w := writes.Key(), writes.Value()
			if upTo != "" && row != upTo && (row > upTo) != reverse {
				break
			}
			hidden, more = row == upTo, w.Deleted || yield(row, w.Value)
		}
		return hidden
	}
	if o.Base != nil {
		err = o.Base.Scan(rows, reverse, func(row, value string) bool {
			if hidden := flush(row); more && !hidden {
				more = yield(row, value)
			}
			return more
		})
	}
	if err == nil {
		flush("")
	}
	return err
}
