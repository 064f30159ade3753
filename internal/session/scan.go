package session

import (
	"cmp"
	"context"
	"iter"
	"math"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// A reader has to finish readAheadAfter pages before any is fetched ahead of it. So one who wants only the first few
	// rows costs the server nothing more.
	readAheadAfter = 3
	// So many pages, of so many bytes together, may wait for the reader. One more may be on its way.
	readAheadPages, readAheadBytes = 16, rpc.PageBytes
	// releaseWait is the longest that a silent server can hold up the end of a scan.
	releaseWait = 500 * time.Millisecond
)

// A Scan is a position by key, so it does not matter which regions hold the keys that are left.
type Scan struct {
	Keys          region.Range // that are left
	Reverse, Hold bool
	Limit         int // rows still wanted, or 0
	PageRows      int // the most to ask for at once, or 0
	Show          wire.ScanRequest_Show
	Pack          bool // is for a caller of [Table.Pages] who reads [wire.PackedRows] too

	done     bool
	uid      string // of the table that gave the first page
	cursor   []byte
	snapshot snapshot
}

// A snapshot is what a server holds for a scan's next page. Its id is 0 if there is none.
type snapshot struct {
	id     uint64
	route  region.Route
	target string // a key of the region that the caller may read
}

// Scan yields rows, each once, across any changes of layout. An error is the last thing yielded.
func (t *Table) Scan(ctx context.Context, from Scan) iter.Seq2[*wire.Row, error] {
	return func(yield func(*wire.Row, error) bool) {
		for page, err := range t.Pages(ctx, from) {
			if err != nil {
				yield(nil, err)
			}
			for _, row := range page.GetRows() {
				if !yield(row, nil) {
					return
				}
			}
		}
	}
}

// Pages is [Table.Scan] by the page. Each is from one region, and may be empty.
func (t *Table) Pages(ctx context.Context, from Scan) iter.Seq2[*wire.ScanResponse, error] {
	return func(yield func(*wire.ScanResponse, error) bool) {
		sc, err := from, t.CheckRange(from.Keys)
		if sc.Limit < 0 {
			err = region.Errorf(region.ErrInvalid, "the limit of a scan cannot be negative: %d", sc.Limit)
		}
		defer func() { t.release(ctx, sc.snapshot) }()
		for pages := 0; err == nil && !sc.done; pages++ {
			if pages == readAheadAfter {
				err = t.readAhead(ctx, &sc, yield)
				break
			}
			var page *wire.ScanResponse
			if page, err = t.page(ctx, &sc); err == nil && !yield(page, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// release lets go of the snapshot of a scan that has ended early. A server has room for only so many, and would
// otherwise keep each for a minute.
func (t *Table) release(ctx context.Context, s snapshot) {
	if s.id == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseWait)
	defer cancel()
	at := cmp.Or(s.target, "\x00") // An empty end would mean no end.
	nothing := region.Range{Start: at, End: at}
	request := &wire.ScanRequest{Target: rpc.Target(s.route, s.target), Range: rpc.WireRange(nothing), Snapshot: s.id}
	_, _ = wire.NewRowsClient(t.Session.Conn(s.route.Server)).Scan(ctx, request) // If this fails, the snapshot expires.
}

// page reads the next page, with retries.
func (t *Table) page(ctx context.Context, sc *Scan) (page *wire.ScanResponse, err error) {
	err = t.Attempt(ctx, "scan ", func(ctx context.Context, s Scope) (err error) {
		page, err = sc.next(ctx, t.Session, s)
		return rpc.Repeatable(err)
	})
	return page, err
}

// readAhead yields the remaining pages, which another goroutine fetches meanwhile. It returns nil if yield has stopped it.
func (t *Table) readAhead(ctx context.Context, sc *Scan, yield func(*wire.ScanResponse, error) bool) error {
	type fetched struct {
		page  *wire.ScanResponse
		bytes int64
	}
	queue, room := make(chan fetched, readAheadPages), semaphore.NewWeighted(readAheadBytes)
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		for f := range queue { // The goroutine may be waiting for room, and closes the queue as it ends.
			room.Release(f.bytes)
		}
	}()
	var err error
	go func() {
		defer close(queue)
		for !sc.done {
			var f fetched
			if f.page, err = t.page(ctx, sc); err != nil {
				return
			}
			f.bytes = min(int64(proto.Size(f.page)), readAheadBytes)
			_ = room.Acquire(context.WithoutCancel(ctx), f.bytes) // It fails only when its context ends.
			queue <- f
		}
	}()
	for f := range queue {
		room.Release(f.bytes)
		if !yield(f.page, nil) {
			return nil
		}
	}
	return err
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
func (sc *Scan) next(ctx context.Context, c *Session, s Scope) (*wire.ScanResponse, error) {
	left := sc.Keys.Intersect(s.Keys)
	if left.Empty() {
		_, err := s.Bound(s.Routes.Locate(ctx, s.Keys.Start)) // The table still has to exist.
		sc.done = err == nil
		return &wire.ScanResponse{}, err
	}
	r, err := sc.locate(ctx, s, left)
	if err != nil {
		return nil, err
	}
	if sc.snapshot.id != 0 && r.Epoch != sc.snapshot.route.Epoch {
		return nil, region.Errorf(region.ErrConflict, "the snapshot of a region of %s was lost: it is now %v", s.Name, r)
	}
	here := left.Intersect(r.Range)
	request := &wire.ScanRequest{
		Target: rpc.Target(r, here.Start), Range: rpc.WireRange(here), Reverse: sc.Reverse,
		Limit: uint32(min(cmp.Or(sc.Limit, sc.PageRows), math.MaxInt32)), Hold: sc.Hold, Snapshot: sc.snapshot.id,
		Show: sc.Show, Cursor: sc.cursor, Pack: sc.Pack,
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
	if sc.snapshot = (snapshot{}); len(reply.GetResume()) > 0 {
		sc.snapshot = snapshot{id: reply.GetSnapshot(), route: r, target: here.Start}
	}
	if sc.Limit > 0 {
		reply.Rows = reply.Rows[:min(len(reply.Rows), sc.Limit)]
		sc.Limit -= len(reply.Rows) + int(reply.GetPacked().GetCount())
		sc.done = sc.done || sc.Limit <= 0
	}
	return reply, nil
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
