package simulation

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/ingest"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A depot is a world that has a table of four regions, of which two have rows.
type depot struct {
	*world
	ctx context.Context
	c   *client.Client
}

func newDepot(t *testing.T) *depot {
	w := newWorld(t, 1, node.Config{}, false)
	d := &depot{w, context.Background(), w.dial("admin")}
	_, err := d.c.Admin().PauseBalancer(d.ctx)
	d.must(err)
	d.stock(table)
	return d
}

func (d *depot) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *depot) stock(name string) {
	d.must(d.c.Admin().CreateTable(d.ctx, name, client.TableSpec{SplitKeys: []string{"g", "p", "w"}}))
	for _, key := range []string{"a", "b", "a", "q"} {
		_, err := d.c.Table(name).Put(d.ctx, key, map[string]string{"json": "preset"})
		d.must(err)
	}
}

func (d *depot) rows(name string) (rows []client.Row) {
	d.t.Helper()
	for row, err := range d.c.Table(name).Scan(d.ctx, region.Range{}) {
		d.must(err)
		rows = append(rows, row)
	}
	return rows
}

func (d *depot) save() *savepoint.Savepoint {
	files := store.NewMemory()
	contents, err := savepoint.Select(d.ctx, d.c, []string{table})
	d.must(err)
	_, err = savepoint.Create(d.ctx, d.c, contents, files, nil)
	d.must(err)
	s, err := savepoint.Read(d.ctx, files)
	d.must(err)
	return s
}

func restoreAll(ctx context.Context, c *client.Client, s *savepoint.Savepoint) error {
	plan, err := savepoint.Prepare(ctx, c, s, savepoint.Options{}, nil)
	if err != nil {
		return err
	}
	return plan.Restore(ctx, nil)
}

// mortal returns the client of a command that can be killed, and so tidies nothing up.
func (d *depot) mortal() (*process, *client.Client) {
	p := newProcess("command")
	c, err := client.Dial(d.ctx, strings.Join(addresses, ","), client.WithTimeout(10*time.Minute), client.WithDialOptions(d.dialOptions(p)...))
	d.must(err)
	d.t.Cleanup(func() { _ = c.Close() })
	return p, c
}

// crashThroughout runs a command again and again, killing the victims one step later each time.
func (d *depot) crashThroughout(victims string, command func(context.Context, *client.Client) error, after func(killed bool)) {
	for step := firstStep(d.t); ; step += *stride {
		p, c := d.mortal()
		master := d.leader()
		struck := d.atStep(step, func() {
			if strings.Contains(victims, "master") {
				master.kill()
			}
			if strings.Contains(victims, "servers") {
				d.lookup(addresses[2+step%3]).kill()
				d.lookup(addresses[2+(step+1)%3]).kill()
			}
			if strings.Contains(victims, "command") {
				p.kill()
			}
			d.background.Go(d.heal)
		})
		err := command(p.life, c)
		d.onStep.Store(nil)
		if err != nil && p.life.Err() == nil {
			d.t.Fatalf("at step %d: %v", step, err)
		}
		time.Sleep(time.Millisecond)
		after(err != nil)
		select {
		case <-struck:
		default:
			if step < 8 {
				d.t.Fatalf("it had only %d steps", step)
			}
			return
		}
	}
}

func forEachVictim(t *testing.T, test func(d *depot, victims string)) {
	for _, victims := range []string{"master", "servers", "command", "command and master"} {
		t.Run(victims, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { test(newDepot(t), victims) })
		})
	}
}

func (d *depot) expectNoFaults() {
	d.t.Helper()
	if faults, err := d.c.Admin().Check(d.ctx); err != nil || len(faults) > 0 {
		d.t.Fatalf("check: %v, %v", faults, err)
	}
}

func TestARestoredTableAppearsWholeOrNotAtAllAfterACrashAtAnyStep(t *testing.T) {
	forEachVictim(t, func(d *depot, victims string) {
		want, s := d.rows(table), d.save()
		d.must(d.c.Admin().DropTable(d.ctx, table))
		d.crashThroughout(victims, func(ctx context.Context, c *client.Client) error { return restoreAll(ctx, c, s) }, func(killed bool) {
			if killed { // Either the first had been committed, or the second takes its place.
				if err := restoreAll(d.ctx, d.c, s); !errors.Is(err, region.ErrExists) {
					d.must(err)
				}
			}
			if diff := cmp.Diff(want, d.rows(table)); diff != "" {
				d.t.Fatal(diff)
			}
			d.expectNoFaults()
			d.must(d.c.Admin().DropTable(d.ctx, table))
		})
	})
}

func TestAMigrationIsAllOrNothingAfterACrashAtAnyStep(t *testing.T) {
	path := filepath.Join(t.TempDir(), "entries.json")
	if err := os.WriteFile(path, []byte(`{"a": 1, "h": 2, "z": 3}`), 0o600); err != nil {
		t.Fatal(err)
	}
	wants := []string{"a=preset b=preset q=preset ", "a=1 b=preset h=2 q=preset z=3 "} // by data version
	forEachVictim(t, func(d *depot, victims string) {
		d.crashThroughout(victims, func(ctx context.Context, c *client.Client) error {
			_, err := ingest.Migrate(ctx, c, table, path, "", nil)
			return err
		}, func(killed bool) {
			for busy := killed; busy; time.Sleep(100 * time.Millisecond) {
				procedures, err := d.c.Admin().Procedures(d.ctx)
				d.must(err)
				busy = len(procedures) > 0
			}
			info, err := d.c.Admin().Describe(d.ctx, table)
			d.must(err)
			got := ""
			for _, row := range d.rows(table) {
				got += row.Key + "=" + row.Columns["json"] + " "
			}
			if got != wants[info.DataVersion] || !killed && info.DataVersion != 1 {
				d.t.Fatalf("at data version %d the rows are %s", info.DataVersion, got)
			}
			d.must(d.c.Admin().DropTable(d.ctx, table))
			d.stock(table)
		})
	})
}

func TestAnAbandonedRestoreStaysClosedAndIsDroppedByTheNextMaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDepot(t)
		s := d.save()
		d.must(d.c.Admin().DropTable(d.ctx, table))
		p, c := d.mortal()
		plan, err := savepoint.Prepare(d.ctx, c, s, savepoint.Options{}, nil)
		d.must(err)
		if plan.Restore(p.life, func(client.Progress) { p.kill() }) == nil {
			t.Fatal("a killed restore succeeded")
		}
		for _, key := range []string{"a", "h"} {
			brief, cancel := context.WithTimeout(d.ctx, time.Second)
			if _, err := d.c.Table(table).Put(brief, key, map[string]string{"json": "early"}); err == nil {
				t.Errorf("row %s of a hidden table was written", key)
			}
			cancel()
		}
		d.leader().kill()
		d.heal()
		if _, err := d.c.Table(table).Get(d.ctx, "a"); !errors.Is(err, region.ErrNoTable) {
			t.Fatalf("a read that waited for the table got %v", err)
		}
		d.expectNoFaults()
	})
}

func TestASavepointUnderWritersAndSplitsHasEachRegionAtOneInstant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDepot(t)
		// Rows this large make several pages of a region. Each round is written in order of key.
		padding := strings.Repeat("x", 300<<10)
		var acknowledged atomic.Int64
		var stop atomic.Bool
		var busy sync.WaitGroup
		busy.Go(func() {
			for round := int64(1); !stop.Load(); round++ {
				for i := range 10 {
					columns := map[string]string{"round": strconv.FormatInt(round, 10), "padding": padding}
					if _, err := d.c.Table(table).Put(d.ctx, fmt.Sprint("h", i), columns); err != nil {
						t.Error(err)
					}
				}
				acknowledged.Store(round)
			}
		})
		busy.Go(func() {
			for !stop.Load() {
				_, splitErr := d.c.Admin().Split(d.ctx, table, "h5")
				_, mergeErr := d.c.Admin().Merge(d.ctx, table, "h5")
				if err := errors.Join(splitErr, mergeErr); err != nil {
					t.Error(err)
				}
				time.Sleep(2 * time.Millisecond)
			}
		})
		defer busy.Wait()
		defer stop.Store(true)
		for acknowledged.Load() == 0 {
			time.Sleep(time.Millisecond)
		}
		for range 5 {
			least, s := acknowledged.Load(), d.save()
			found := 0
			for i := range s.Tables[0].Regions {
				rounds := savedRounds(t, s, s.Tables[0].Range(i).Intersect(region.Prefix("h")))
				found += len(rounds)
				slices.Reverse(rounds)
				if len(rounds) > 0 && (!slices.IsSorted(rounds) || rounds[0] < least || slices.Max(rounds) > rounds[0]+1) {
					t.Errorf("after round %d, a region has the rounds %v, last key first", least, rounds)
				}
			}
			if found != 10 {
				t.Errorf("the savepoint has %d of 10 rows", found)
			}
		}
	})
}

func savedRounds(t *testing.T, s *savepoint.Savepoint, keys region.Range) (rounds []int64) {
	err := s.Scan(t.Context(), &s.Tables[0], keys, func(rows []*wire.Row) error {
		for _, row := range rows {
			round, err := strconv.ParseInt(string(row.GetColumns()[1].GetValue()), 10, 64)
			if rounds = append(rounds, round); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return rounds
}
