package client_test

import (
	"context"
	"iter"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

// drain gathers a sequence, and calls after with the count so far each time it has an item.
func drain[T any](items iter.Seq2[T, error], after func(n int)) (list []T, err error) {
	for item, err := range items {
		if err != nil {
			return list, err
		}
		if list = append(list, item); after != nil {
			after(len(list))
		}
	}
	return list, nil
}

func wantScanned(t *testing.T, rows iter.Seq2[client.Row, error], after func(int), want ...string) {
	t.Helper()
	list, err := drain(rows, after)
	var got []string
	for _, row := range list {
		got = append(got, row.Key)
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("scanned %q, %v; want %q", got, err, want)
	}
}

func TestScanResumesByKeyAcrossSplitsAndMerges(t *testing.T) {
	f := onLoopback(t)
	keys := numberedKeys(30)
	f.create("t", keys[10], keys[20])
	table := f.dial().Table("t")
	putKeys(t, table, keys...)
	churn := func(n int) {
		if n%4 == 0 {
			f.reshape("t", spareNode, "", "")
		} else {
			f.reshape("t", dataNode, "", keys[n%7], keys[10+n%11]+"!", keys[25], "")
		}
	}
	wantScanned(t, table.Scan(t.Context(), region.Range{}), churn, keys...)
	inner := region.Range{Start: keys[2], End: keys[25]}
	wantScanned(t, table.Scan(t.Context(), inner, client.Limit(11)), churn, keys[2:13]...)
	wantScanned(t, table.Scan(t.Context(), region.Range{Start: "z", End: "a"}), nil)
	backwards := slices.Clone(keys)
	slices.Reverse(backwards)
	wantScanned(t, table.Scan(t.Context(), region.Range{}, client.Reverse()), churn, backwards...)
	wantScanned(t, table.Scan(t.Context(), inner, client.Reverse()), churn, backwards[5:28]...)
}

func TestDroppedTableEndsAScanAndAListing(t *testing.T) {
	f := onLoopback(t)
	keys := numberedKeys(10)
	table := f.dial().Table("t")
	for _, again := range []bool{false, true} {
		drop := func(n int) {
			if n == 2 {
				if f.drop("t"); again {
					f.create("t", keys...)
				}
			}
		}
		f.create("t", keys...)
		putKeys(t, table, keys...)
		_, err := drain(table.Scan(t.Context(), region.Range{}), drop)
		wantKind(t, err, region.ErrNoTable)
		f.create("t", keys...)
		_, err = drain(table.Routes(t.Context(), region.Range{}), drop)
		wantKind(t, err, region.ErrNoTable)
	}
}

func TestSnapshotScanHoldsOneInstantOrFails(t *testing.T) {
	f := onLoopback(t)
	keys := numberedKeys(10)
	f.create("t")
	table := f.dial().Table("t")
	putKeys(t, table, keys...)
	rows := table.Scan(t.Context(), region.Range{}, client.Snapshot())
	wantScanned(t, rows, func(int) { putKeys(t, table, "late") }, keys...)
	_, err := drain(rows, func(int) { f.reshape("t", spareNode, "", "") })
	wantKind(t, err, region.ErrConflict, "snapshot")
}

func TestSnapshotScanThatEndsEarlyLetsGoOfItsSnapshot(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		f.create("t")
		table := f.dial().Table("t")
		putKeys(t, table, numberedKeys(100)...)
		for _, rows := range []int{1, 4 * fakePageRows} { // The second is read ahead.
			for _, ending := range []string{"limit", "break", "cancel"} {
				ctx, cancel := context.WithCancel(t.Context())
				options, seen := []client.ScanOption{client.Snapshot()}, 0
				if ending == "limit" {
					options = append(options, client.Limit(rows))
				}
				for range table.Scan(ctx, region.Range{}, options...) {
					synctest.Wait() // No page is on its way.
					if seen++; seen == rows && ending == "break" {
						break
					} else if seen == rows && ending == "cancel" {
						cancel()
					}
				}
				cancel()
				f.edit(func() {
					if f.holding {
						t.Errorf("a %s after %d rows has left the snapshot held", ending, rows)
					}
				})
			}
		}
	})
}
