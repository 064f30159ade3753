package ingest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/ingest"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/region"
)

func clusterToLoad(t testing.TB) *client.Client {
	t.Helper()
	n, err := node.StartStandalone(t.Context(), node.Config{Listen: "127.0.0.1:0", Data: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Crash)
	c, err := client.Dial(t.Context(), n.Address())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func scatteredKey(i int) string { return fmt.Sprintf("%08x", uint32(i)*2654435761) }

// scatteredCSV has records numbered from 0, whose keys start again after so many.
func scatteredCSV(records, keys int) []byte {
	text := []byte("id,n,state\n")
	for i := range records {
		text = fmt.Appendf(text, "%s,%d,waiting for payment\n", scatteredKey(i%keys), i)
	}
	return text
}

func loadText(t testing.TB, c *client.Client, table string, text []byte, options ingest.LoadOptions) {
	t.Helper()
	options.Key = "id"
	source, err := ingest.CheckSource(t.Context(), bytes.NewReader(text), "rows.csv", options)
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	if _, err := source.Load(t.Context(), c, table); err != nil {
		t.Fatal(err)
	}
}

func TestALoadOfManyBatchesReachesEveryRegionAndTheLastRecordWins(t *testing.T) {
	const keys, records = 9000, 18_000
	c := clusterToLoad(t)
	if err := c.Admin().CreateTable(t.Context(), "t", client.TableSpec{Regions: 4}); err != nil {
		t.Fatal(err)
	}
	var progress [2]uint64
	loadText(t, c, "t", scatteredCSV(records, keys), ingest.LoadOptions{LastWins: true, Progress: func(done, total uint64) { progress = [2]uint64{done, total} }})
	if progress != [2]uint64{records, records} {
		t.Errorf("the last progress was %v", progress)
	}
	got := map[string]string{}
	for row, err := range c.Table("t").Scan(t.Context(), region.Range{}) {
		if err != nil {
			t.Fatal(err)
		}
		got[row.Key] = row.Columns["n"]
	}
	for i := range keys {
		if n := got[scatteredKey(i)]; n != fmt.Sprint(keys+i) || len(got) != keys {
			t.Fatalf("key %d of %d has record %q", i, len(got), n)
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, rows := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			c, text := clusterToLoad(b), scatteredCSV(rows, rows)
			for i := 0; b.Loop(); i++ {
				loadText(b, c, fmt.Sprint("t", i), text, ingest.LoadOptions{})
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

// BenchmarkLoadBySinglePuts is what a load has to beat: the same rows, from 64 callers.
func BenchmarkLoadBySinglePuts(b *testing.B) {
	const rows, callers = 100_000, 64
	c := clusterToLoad(b)
	for i := 0; b.Loop(); i++ {
		table := c.Table(fmt.Sprint("t", i))
		if err := c.Admin().CreateTable(b.Context(), table.Name(), client.TableSpec{}); err != nil {
			b.Fatal(err)
		}
		var next atomic.Int64
		put := func(ctx context.Context) (err error) {
			for n := int(next.Add(1)); n <= rows && err == nil; n = int(next.Add(1)) {
				key := scatteredKey(n)
				_, err = table.Put(ctx, key, map[string]string{"id": key, "n": fmt.Sprint(n), "state": "waiting for payment"})
			}
			return err
		}
		group, ctx := errgroup.WithContext(b.Context())
		for range callers {
			group.Go(func() error { return put(ctx) })
		}
		if err := group.Wait(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
}

func TestALoadThatIsStoppedLeavesNoNewTableAndSaysHowFarItCameInAnOldOne(t *testing.T) {
	const records = 40_000
	c := clusterToLoad(t)
	stopEarly := func(want string) {
		t.Helper()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		options := ingest.LoadOptions{Key: "id", Progress: func(_, total uint64) {
			if total > 0 {
				stop()
			}
		}}
		source, err := ingest.CheckSource(ctx, bytes.NewReader(scatteredCSV(records, records)), "rows.csv", options)
		if err != nil {
			t.Fatal(err)
		}
		defer source.Close()
		_, err = source.Load(ctx, c, "t")
		if _, stopped := errors.AsType[*ingest.StoppedError](err); !stopped || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	stopEarly("the table t was not created")
	if info, err := c.Admin().Describe(t.Context(), "t"); !errors.Is(err, region.ErrNoTable) {
		t.Fatalf("got %+v, %v; want no table", info, err)
	}
	loadText(t, c, "t", scatteredCSV(2, 1), ingest.LoadOptions{LastWins: true})
	if row, err := c.Table("t").Get(t.Context(), scatteredKey(0)); err != nil || row.Columns["n"] != "1" {
		t.Errorf("got %+v, %v; want the last record", row, err)
	}
	stopEarly("of 40000 rows were written")
}

func TestLoadsOfOneNewTableAllSucceed(t *testing.T) {
	c := clusterToLoad(t)
	var loads errgroup.Group
	for i := range 3 {
		loads.Go(func() error {
			source, err := ingest.CheckSource(t.Context(), strings.NewReader(fmt.Sprintf("id\n%d\n", i)), "rows.csv", ingest.LoadOptions{Key: "id"})
			if err != nil {
				return err
			}
			defer source.Close()
			if _, err := source.Load(t.Context(), c, "t"); err != nil {
				return err
			}
			_, err = c.Table("t").Get(t.Context(), fmt.Sprint(i))
			return err
		})
	}
	if err := loads.Wait(); err != nil {
		t.Error(err)
	}
}
