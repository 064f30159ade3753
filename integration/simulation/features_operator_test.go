package simulation

import (
	"cmp"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func (r *run) expectContents(c *client.Client, name string, want map[string]string) error {
	got, err := contents(r.ctx, c.Table(name))
	if err == nil && !maps.Equal(got, want) {
		err = fmt.Errorf("%s holds %.20q, want %.20q", name, got, want)
	}
	return err
}

func (r *run) drop(c *client.Client, name string) error {
	if err := c.Admin().DropTable(r.ctx, name); err != nil {
		return err
	}
	if _, err := put(r.ctx, c.Table(name), "a", "too late"); err != nil {
		return unless(err, region.ErrNoTable, region.ErrUnknownOutcome)
	}
	return errors.New("a dropped table took a write")
}

func createAndDrop(r *run) func() {
	const name = "brief"
	r.repeat("creator", time.Second, func(c *client.Client, random *rand.Rand) error {
		spec, value := client.TableSpec{Regions: 1 + random.Uint64N(3)}, fmt.Sprint(random.Int())
		return cmp.Or(
			c.Admin().CreateTable(r.ctx, name, spec),
			r.expectContents(c, name, nil),
			second(put(r.ctx, c.Table(name), "a", value)),
			r.expectContents(c, name, map[string]string{"a": value}),
			r.drop(c, name))
	})
	return nil
}

// save returns no savepoint if faults call it off.
func (r *run) save(c *client.Client, name string, consistent bool) (*savepoint.Savepoint, error) {
	files := store.NewMemory()
	what, err := savepoint.Select(r.ctx, c, []string{name})
	if what.Consistent = consistent; err == nil {
		_, err = savepoint.Create(r.ctx, c, what, files, nil)
	}
	if err != nil {
		return nil, unless(err, region.ErrUnavailable, region.ErrConflict, region.ErrExists)
	}
	return savepoint.Read(r.ctx, files)
}

func dropAndRestore(r *run) func() {
	const name = "saved"
	r.create(name, client.TableSpec{SplitKeys: []string{"m"}})
	want := map[string]string{}
	r.repeat("restorer", time.Second, func(c *client.Client, random *rand.Rand) error {
		key := string(rune('a' + random.IntN(26)))
		want[key] = fmt.Sprint(random.Int())
		if _, err := put(r.ctx, c.Table(name), key, want[key]); err != nil {
			return err
		}
		saved, err := r.save(c, name, false)
		if saved == nil {
			return err
		}
		if err := cmp.Or(second(put(r.ctx, c.Table(name), key, "unsaved")), r.drop(c, name)); err != nil {
			return err
		}
		// A restore is given up if its caller is not heard from, and is then made again.
		err = restoreAll(r.ctx, c, saved)
		for tries := 1; err != nil && tries < 100 && unless(err, region.ErrUnavailable, region.ErrConflict) == nil; tries++ {
			time.Sleep(time.Second)
			err = unless(restoreAll(r.ctx, c, saved), region.ErrExists)
		}
		return cmp.Or(err, r.expectContents(c, name, want))
	})
	return func() { r.must(r.expectContents(r.client, name, want)) }
}

// consistentSavepoints has a writer count in turn at both ends of a table.
func consistentSavepoints(r *run) func() {
	const name = "pair"
	r.create(name, client.TableSpec{SplitKeys: []string{"m"}})
	r.shape(name, "")
	var counted atomic.Int64
	r.repeat("alternator", 10*time.Millisecond, func(c *client.Client, _ *rand.Rand) error {
		next := fmt.Sprint(counted.Load() + 1)
		defer counted.Add(1)
		return cmp.Or(second(put(r.ctx, c.Table(name), "a", next)), second(put(r.ctx, c.Table(name), "z", next)))
	})
	check := func(c *client.Client) (made bool, _ error) {
		least, counts := counted.Load(), map[string]int64{}
		saved, err := r.save(c, name, true)
		if saved == nil {
			return false, err
		}
		err = saved.Scan(r.ctx, &saved.Tables[0], region.Range{}, func(rows []*wire.Row) error {
			for _, row := range rows {
				counts[string(row.GetKey())], _ = strconv.ParseInt(string(row.GetColumns()[0].GetValue()), 10, 64)
			}
			return nil
		})
		if ahead := counts["a"] - counts["z"]; err == nil && (ahead < 0 || ahead > 1 || counts["z"] < least) {
			err = fmt.Errorf("a savepoint that began after %d has %v", least, counts)
		}
		return true, err
	}
	r.repeat("saver", time.Second, func(c *client.Client, _ *rand.Rand) error { return second(check(c)) })
	return func() {
		r.until("a savepoint after the healing", func() bool { // A server may still hold a cut that was given up.
			made, err := check(r.client)
			r.must(err)
			return made
		})
	}
}

// damageAndRepair flips a bit of a row in the store. The row may be refused until a repair, and lost in it, but is never wrong.
func damageAndRepair(r *run) func() {
	const name, maxFailedRepairs = "fragile", 2
	r.create(name, client.TableSpec{})
	route := r.route(name, "")
	// They are counted in the store, since the network may deliver one of an earlier round again.
	repairs := func() int {
		quarantined, _ := r.disk.List(r.ctx, path.Dir(shard.Quarantine(route.Region, 0))) // Faults strike only views of it.
		return len(quarantined)
	}
	r.repeat("repairer", time.Second, func(c *client.Client, random *rand.Rand) error {
		value, before := fmt.Sprint("fragile-", random.Int()), repairs()
		if err := cmp.Or(second(put(r.ctx, c.Table(name), "a", value)), second(put(r.ctx, c.Table(name), "b", "later"))); err != nil {
			return err
		}
		if random.IntN(2) == 0 {
			_, _ = c.Admin().Checkpoint(r.ctx, name) // It only varies what is damaged.
		}
		r.ruin(route, value)
		_, _ = c.Admin().Move(r.ctx, name, "", addresses[2+random.IntN(3)]) // The same.
		for sound, failed := false, 0; !sound; {
			row, err := c.Table(name).Get(r.ctx, "a")
			repaired := repairs() > before
			if err == nil && row.Columns["v"] != value && !repaired {
				return fmt.Errorf("the row is %q, want %q", row.Columns["v"], value)
			} else if err := unless(err, region.ErrDamaged); err != nil && (!repaired || !errors.Is(err, region.ErrNoRow)) {
				return err
			}
			// A repair from the server's own copy says to run it again if a fault takes that copy meanwhile.
			_, err = c.Admin().Repair(r.ctx, name, "")
			if errors.Is(err, region.ErrDamaged) && failed < maxFailedRepairs {
				failed++
			} else if sound = errors.Is(err, region.ErrConflict); err != nil && !sound {
				return err
			}
		}
		return nil
	})
	return nil
}

func automaticSplits(r *run) func() {
	const name = "growing"
	r.create(name, client.TableSpec{})
	limits := &wire.TableSettings{SplitBytes: new(uint64(1 << 10)), SplitRate: new(2.0)}
	r.must(adminJob(r.scene, wire.AdminClient.Set, &wire.SetRequest{RequestId: cryptorand.Text(), Table: name, Settings: limits}))
	want := map[string]string{}
	r.repeat("grower", 400*time.Millisecond, func(c *client.Client, random *rand.Rand) error {
		key := fmt.Sprint(random.IntN(30))
		if want[key] != "" {
			delete(want, key)
			return c.Table(name).Delete(r.ctx, key)
		}
		want[key] = key + strings.Repeat(".", 400)
		return second(put(r.ctx, c.Table(name), key, want[key]))
	})
	return func() { r.must(r.expectContents(r.client, name, want)) }
}

// unlessRefused is for a command that names a server, which may have died, or be the last.
func unlessRefused(err error) error { return unless(err, region.ErrInvalid, region.ErrConflict) }

// unlessOvertaken is for one that then moves regions, whose targets may die meanwhile: one, or all that there were.
func unlessOvertaken(err error) error {
	if storm.IsPlacedElsewhere(err) || storm.HadNoTarget(err) {
		return nil
	}
	return unlessRefused(err)
}

func drains(r *run) func() {
	r.repeat("drainer", 2*time.Second, func(c *client.Client, random *rand.Rand) error {
		server := addresses[2+random.IntN(3)]
		drainErr := second(c.Admin().Drain(r.ctx, server))
		time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
		return cmp.Or(unlessOvertaken(drainErr), unlessRefused(second(c.Admin().Undrain(r.ctx, server))))
	})
	return nil
}

func pins(r *run) func() {
	r.repeat("pinner", 2*time.Second, func(_ *client.Client, random *rand.Rand) error {
		pinErr := r.pin(&wire.PinRequest{Server: addresses[2+random.IntN(3)], Alone: random.IntN(4) == 0})
		time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
		return cmp.Or(unlessOvertaken(pinErr), adminJob(r.scene, wire.AdminClient.Unpin, &wire.PinRequest{RequestId: cryptorand.Text(), Table: table}))
	})
	return nil
}
