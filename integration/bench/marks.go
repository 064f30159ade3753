package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// marks sends messages from objects that keep nothing, to see that they leave nothing. Receivers are
// drawn afresh, so nearly each message is the first of its pair, and makes a mark that has to be forgotten.
func marks(ctx context.Context, t *trial) error {
	const periods, quarter, messagesASender = 20, 5, 10
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	f, b, h, err := t.openBank(ctx, zooKeeper, t.newPath("store"), 1)
	if err != nil {
		return err
	}
	step := max(1, sized(t, t.messages, 2000)/periods)
	senders, accounts := max(1, step*periods/messagesASender), len(b.books)
	rowsBefore, err := f.storedRows(ctx, spreadCounters)
	if err != nil {
		return err
	}
	var rows, sizes []float64
	for period := range periods {
		rate, err := t.profiled("messages", b.untilCredited(ctx, t, step, func() error {
			return second(callers(manyCallers)(step, func(i int) error {
				n, to := period*step+i, b.anyAccount()
				b.books[to].Add(int64(n + 1))
				return second(donate.Call(ctx, f.Client, rowKey(accounts+n%senders), payment{rowKey(to), int64(n + 1)}))
			}))
		}))()
		if err != nil {
			return err
		}
		stored, err := f.storedRows(ctx, spreadCounters)
		if err != nil {
			return err
		}
		rows, sizes = append(rows, stored), append(sizes, float64(bytesUnder(f.store)))
		fmt.Fprintf(os.Stderr, "marks at %s: %s, %s rows, %s\n", commas((period+1)*step), perSecond(rate), digits(stored), byteSize(sizes[period]))
	}
	if err := cmp.Or(sleep(ctx, 2*time.Second), audit(b), prove(h)); err != nil { // By then the last mark has had its time.
		return err
	}
	rowsAfter, err := f.storedRows(ctx, spreadCounters)
	if err != nil {
		return err
	}
	balances := 0.0
	for i := range b.books {
		if b.books[i].Load() > 0 {
			balances++
		}
	}
	// The first quarter is left out, as the journals and the receipts of calls have yet to find their pace.
	early, late := func(f []float64) float64 { return slices.Max(f[quarter:][:quarter]) }, func(f []float64) float64 { return slices.Max(f[periods-quarter:]) }
	work := fmt.Sprintf("%s from %s", counted(step*periods, "message"), counted(senders, "sender"))
	t.report(row{"the table's most rows in the last quarter of " + work, digits, late(rows), early(rows), "the second", atMost(1.25)})
	t.report(row{"the store's greatest size in the last quarter of " + work, byteSize, late(sizes), early(sizes), "the second", atMost(1.25)})
	t.report(limited("rows that are left, but for balances, by "+work, digits, rowsAfter-rowsBefore-balances, 0))
	return nil
}

// storedRows counts the rows of a table of objects, whatever they stand for.
func (c *cluster) storedRows(ctx context.Context, table string) (rows float64, _ error) {
	for _, err := range c.Session().Table(table).Scan(ctx, session.Scan{Show: wire.ScanRequest_SHOW_STORED}) {
		if err != nil {
			return 0, err
		}
		rows++
	}
	return rows, nil
}
