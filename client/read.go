package client

import (
	"context"
	"iter"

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
	return Row{Key: string(m.GetKey()), Version: m.GetVersion(), Columns: rpc.Columns(m.GetColumns())}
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
	return func(s *scan) { s.Reverse = true }
}

// Limit ends a scan after n rows. With 0 there is no limit.
func Limit(n int) ScanOption {
	return func(s *scan) { s.Limit = n }
}

// Snapshot reads each region as of one instant. If the region moves, splits or merges while it is
// being read, or its server lets go of the snapshot, the scan ends with [region.ErrConflict].
func Snapshot() ScanOption {
	return func(s *scan) { s.Hold = true }
}

type scan session.Scan

// Scan yields the rows in a range, in order of key, each once, across any changes of layout.
// Each page is read at one instant. An error is the last thing yielded; if the table is dropped
// meanwhile, it is [region.ErrNoTable]. A long scan fetches up to about 2 MiB ahead of its loop, in order.
//
// A table of objects yields a row for each entry, under its object's key, with the columns "entry" and "value".
func (t *Table) Scan(ctx context.Context, keys region.Range, options ...ScanOption) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		sc := scan{Keys: keys, Pack: true}
		for _, option := range options {
			option(&sc)
		}
		for page, err := range t.of.Pages(ctx, session.Scan(sc)) {
			if err != nil {
				yield(Row{}, err)
			} else if !yieldRows(page, yield) {
				return
			}
		}
	}
}
