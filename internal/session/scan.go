package session

import (
	"cmp"
	"context"
	"iter"
	"math"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A Scan is a position by key, so it does not matter which regions hold the keys that are left.
type Scan struct {
	Keys          region.Range // that are left
	Reverse, Hold bool
	Limit         int // rows still wanted, or 0
	PageRows      int // the most to ask for at once, or 0
	Show          wire.ScanRequest_Show

	done          bool
	uid           string // of the table that gave the first page
	cursor        []byte
	snapshot      uint64
	snapshotEpoch uint64
}

// Scan yields rows, each once, across any changes of layout. An error is the last thing yielded.
func (t *Table) Scan(ctx context.Context, from Scan) iter.Seq2[*wire.Row, error] {
	return func(yield func(*wire.Row, error) bool) {
		sc, err := from, t.CheckRange(from.Keys)
		if sc.Limit < 0 {
			err = region.Errorf(region.ErrInvalid, "the limit of a scan cannot be negative: %d", sc.Limit)
		}
		for err == nil && !sc.done {
			var page []*wire.Row
			err = t.Attempt(ctx, "scan ", func(ctx context.Context, s Scope) (err error) {
				page, err = sc.next(ctx, t.Session, s)
				return rpc.Repeatable(err)
			})
			for _, row := range page {
				if !yield(row, nil) {
					return
				}
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// CheckRange is Check for the ends of a range. Either may be one byte longer than a key: that is
// how a caller says "just after this key".
func (t *Table) CheckRange(keys region.Range) error {
	for _, end := range []string{keys.Start, keys.End} {
		if t.Check(end[:max(0, len(end)-1)]) != nil {
			return t.Check(end)
		}
	}
	return nil
}

// next reads one page, and moves past it.
func (sc *Scan) next(ctx context.Context, c *Session, s Scope) ([]*wire.Row, error) {
	left := sc.Keys.Intersect(s.Keys)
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
		Target: rpc.Target(r, here.Start), Range: rpc.WireRange(here), Reverse: sc.Reverse,
		Limit: uint32(min(cmp.Or(sc.Limit, sc.PageRows), math.MaxInt32)), Hold: sc.Hold, Snapshot: sc.snapshot, Show: sc.Show, Cursor: sc.cursor,
	}
	var reply *wire.ScanResponse
	if err := c.Rows(ctx, s, r, func(ctx context.Context, rows wire.RowsClient) (err error) {
		reply, err = rows.Scan(ctx, request)
		return err
	}); err != nil {
		return nil, err
	}
	if err := SameTable(&sc.uid, r); err != nil {
		return nil, err
	}
	sc.advance(left, here, string(reply.GetResume()))
	sc.cursor = reply.GetCursor()
	if sc.snapshot = 0; len(reply.GetResume()) > 0 {
		sc.snapshot, sc.snapshotEpoch = reply.GetSnapshot(), r.Epoch
	}
	page := reply.GetRows()
	if sc.Limit > 0 {
		page = page[:min(len(page), sc.Limit)]
		sc.Limit -= len(page)
		sc.done = sc.done || sc.Limit == 0
	}
	return page, nil
}

func (sc *Scan) locate(ctx context.Context, s Scope, left region.Range) (region.Route, error) {
	if !sc.Reverse {
		return s.LocateRow(ctx, left.Start)
	}
	r, err := s.Routes.Before(ctx, left.End)
	return s.Stored(ctx, r, err)
}

// advance takes what a page covered off what was left. The page was asked to cover here.
func (sc *Scan) advance(left, here region.Range, resume string) {
	sc.Keys = left
	switch {
	case sc.Reverse && resume != "":
		sc.Keys.End = resume
	case sc.Reverse:
		sc.Keys.End, sc.done = here.Start, here.Start == left.Start
	case resume != "":
		sc.Keys.Start = resume
	default:
		sc.Keys.Start, sc.done = here.End, here.End == left.End
	}
}
