package client

import (
	"context"
	"iter"
	"math"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A Row is a key and its columns. Values are arbitrary bytes.
type Row struct {
	Key string
	// Version rises with every write of the row, and never repeats.
	Version uint64
	Columns map[string]string
}

func rowOf(m *wire.Row) Row {
	row := Row{Key: string(m.GetKey()), Version: m.GetVersion(), Columns: make(map[string]string, len(m.GetColumns()))}
	for _, column := range m.GetColumns() {
		row.Columns[column.GetName()] = string(column.GetValue())
	}
	return row
}

// Get returns the row at key, or [region.ErrNoRow].
func (t *Table) Get(ctx context.Context, key string) (Row, error) {
	var reply *wire.Row
	err := t.of.CallRows(ctx, "get from ", key, func(ctx context.Context, r region.Route, rows wire.RowsClient) (err error) {
		reply, err = rows.Get(ctx, &wire.GetRequest{Target: rpc.Target(r, key)})
		return err
	})
	if err != nil {
		return Row{}, err
	}
	return rowOf(reply), nil
}

// A ScanOption adjusts [Table.Scan].
type ScanOption func(*scan)

// Reverse scans from the high end of the range to the low.
func Reverse() ScanOption {
	return func(s *scan) { s.reverse = true }
}

// Limit ends a scan after n rows. With 0 there is no limit.
func Limit(n int) ScanOption {
	return func(s *scan) { s.limit = n }
}

// Snapshot reads each region as of one instant. If the region moves, splits or merges while it is
// being read, or its server lets go of the snapshot, the scan ends with [region.ErrConflict].
func Snapshot() ScanOption {
	return func(s *scan) { s.hold = true }
}

// A scan is a position by key, so it does not matter which regions hold the keys that are left.
type scan struct {
	reverse, hold bool
	limit         int // rows still wanted, or 0

	left region.Range
	done bool
	uid  string // of the table that gave the first page

	snapshot      uint64
	snapshotEpoch uint64
}

// Scan yields the rows in a range, in order of key, each once, across any changes of layout.
// Each page is read at one instant. An error is the last thing yielded; if the table is dropped
// meanwhile, it is [region.ErrNoTable].
func (t *Table) Scan(ctx context.Context, keys region.Range, options ...ScanOption) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		sc := scan{left: keys}
		for _, option := range options {
			option(&sc)
		}
		err := t.checkRange(keys)
		if sc.limit < 0 {
			err = region.Errorf(region.ErrInvalid, "the limit of a scan cannot be negative: %d", sc.limit)
		}
		for err == nil && !sc.done {
			var page []*wire.Row
			err = t.of.Attempt(ctx, "scan ", func(ctx context.Context, s session.Scope) (err error) {
				page, err = sc.next(ctx, t.of.Session, s)
				return session.Repeatable(err)
			})
			for _, row := range page {
				if !yield(rowOf(row), nil) {
					return
				}
			}
		}
		if err != nil {
			yield(Row{}, err)
		}
	}
}

// checkRange is check for the ends of a range. Either may be one byte longer than a key: that is
// how a caller says "just after this key".
func (t *Table) checkRange(keys region.Range) error {
	for _, end := range []string{keys.Start, keys.End} {
		if t.of.Check(end[:max(0, len(end)-1)]) != nil {
			return t.of.Check(end)
		}
	}
	return nil
}

// next reads one page, and moves past it.
func (sc *scan) next(ctx context.Context, c *session.Session, s session.Scope) ([]*wire.Row, error) {
	left := sc.left.Intersect(s.Keys)
	if left.Empty() {
		_, err := s.Bound(s.Routes.Locate(ctx, s.Keys.Start)) // The table still has to exist.
		sc.done = err == nil
		return nil, err
	}
	r, err := sc.locate(ctx, s, left)
	if err != nil {
		return nil, err
	}
	if sc.snapshot != 0 && r.Epoch != sc.snapshotEpoch {
		return nil, region.Errorf(region.ErrConflict, "the snapshot of a region of %s was lost: it is now %v", s.Name, r)
	}
	here := left.Intersect(r.Range)
	request := &wire.ScanRequest{
		Target: rpc.Target(r, here.Start), Range: rpc.WireRange(here), Reverse: sc.reverse,
		Limit: uint32(min(sc.limit, math.MaxInt32)), Hold: sc.hold, Snapshot: sc.snapshot,
	}
	var reply *wire.ScanResponse
	if err := c.Rows(ctx, s, r, func(ctx context.Context, rows wire.RowsClient) (err error) {
		reply, err = rows.Scan(ctx, request)
		return err
	}); err != nil {
		return nil, err
	}
	if err := session.SameTable(&sc.uid, r); err != nil {
		return nil, err
	}
	sc.advance(left, here, string(reply.GetResume()))
	if sc.snapshot = 0; len(reply.GetResume()) > 0 {
		sc.snapshot, sc.snapshotEpoch = reply.GetSnapshot(), r.Epoch
	}
	page := reply.GetRows()
	if sc.limit > 0 {
		page = page[:min(len(page), sc.limit)]
		sc.limit -= len(page)
		sc.done = sc.done || sc.limit == 0
	}
	return page, nil
}

func (sc *scan) locate(ctx context.Context, s session.Scope, left region.Range) (region.Route, error) {
	if !sc.reverse {
		return s.LocateRow(ctx, left.Start)
	}
	r, err := s.Routes.Before(ctx, left.End)
	return s.Stored(ctx, r, err)
}

// advance takes what a page covered off what was left. The page was asked to cover here.
func (sc *scan) advance(left, here region.Range, resume string) {
	sc.left = left
	switch {
	case sc.reverse && resume != "":
		sc.left.End = resume
	case sc.reverse:
		sc.left.End, sc.done = here.Start, here.Start == left.Start
	case resume != "":
		sc.left.Start = resume
	default:
		sc.left.Start, sc.done = here.End, here.End == left.End
	}
}
