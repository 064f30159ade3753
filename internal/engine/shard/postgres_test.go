package shard

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/postgres"
	"github.com/rootmeta/rootmeta/region"
)

// A trapped store springs its trap at a Create.
type trapped struct {
	store.Store
	trap *trap
}

func (s trapped) Create(ctx context.Context, name string, data []byte) error {
	if spring := s.trap.armed.Load(); spring != nil {
		if err := (*spring)(store.Call{Op: "create", Name: name}); err != nil {
			return err
		}
	}
	return s.Store.Create(ctx, name, data)
}

// A database gives each caller the handle of another process.
type database struct {
	t      *testing.T
	url    string
	bucket store.Store
}

func (d database) store() store.Store {
	s, err := postgres.Open(d.t.Context(), d.url, d.bucket, slog.New(slog.DiscardHandler))
	must(d.t, err)
	d.t.Cleanup(func() { must(d.t, s.Close()) })
	return s
}

func (d database) trap() *trap {
	tr := new(trap)
	tr.Store = trapped{d.store(), tr}
	return tr
}

var onPostgres = map[string]func(*testing.T, database){
	"AShardLivesItsWholeLife": func(t *testing.T, d database) {
		a := open(t, d.store(), whole, 1)
		a.add("a")
		f, l := follow(t, d.store(), whole)
		b := promote(t, f, l, 2)
		b.addImaged("b", "c", "d")
		is(t, a.try("late"), ErrFenced)

		b.add("e")
		im, err := b.Retire(t.Context())
		must(t, err)
		s := d.store()
		must(t, Derive(t.Context(), s, heir, im.Contents))
		_, err = NewSweep(s).Shard(t.Context(), whole, []region.Region{heir}, false)
		must(t, err)
		c := open(t, d.store(), heir, 3)
		c.holds("a b c d e")
		must(t, Drop(t.Context(), s, whole.UID, 4, inDoubt))
		is(t, c.try("late"), ErrFenced)
	},
	"OfTwoWhoRaceForOneEpochTheSlowerLoses": func(t *testing.T, d database) {
		slow := d.trap()
		resume := slow.pause(t, store.Call{Op: "create", Name: "claim."}, func() error {
			_, err := tryOpen(t, slow.Store, whole, 1)
			return err
		})
		a := open(t, d.store(), whole, 1)
		is(t, resume(), ErrFenced)
		a.add("a")
	},
	"AnOwnerThatWakesAfterTrimmingIsStillFenced": func(t *testing.T, d database) {
		a := open(t, d.store(), whole, 1)
		a.add("a")
		open(t, d.store(), whole, 2).addImaged("b", "c", "d")
		open(t, d.store(), whole, 3).addImaged("e", "f", "g")
		is(t, a.try("late"), ErrFenced)
		open(t, d.store(), whole, 4).holds("a b c d e f g")
	},
	"AFenceInATrimmedGapDoesNotCount": func(t *testing.T, d database) {
		a := open(t, d.store(), whole, 1)
		a.add("a")
		var b *owner
		slow := d.trap()
		resume := slow.pause(t, store.Call{Op: "create", Name: "claim."}, func() (err error) {
			b, err = tryOpen(t, slow.Store, whole, 2)
			return err
		})
		a.addImaged("b", "c", "d")
		must(t, resume())
		is(t, a.try("late"), ErrFenced)
		b.add("e")
		open(t, d.store(), whole, 3).holds("a b c d e")
	},
	"ASuccessorHasAllThatABusyOwnerAcknowledged": func(t *testing.T, d database) {
		stores := []store.Store{d.store(), d.store()}
		a := open(t, stores[1], whole, 1)
		for epoch := uint64(2); epoch < 20; epoch++ {
			acknowledged := make(chan string)
			go func() {
				for range 3 * epoch { // Until it stops, it may win every race for the next name.
					if a.try("x") != nil {
						break
					}
				}
				acknowledged <- a.ledger.String()
			}()
			c := Config{Store: stores[epoch%2], Region: whole, Claimant: epoch}
			b, err := tryConfig(t, c, epoch)
			for try := 0; try < 100 && errors.Is(err, region.ErrUnavailable); try++ {
				b, err = tryConfig(t, c, epoch)
			}
			must(t, err)
			b.holds(<-acknowledged)
			a = b
		}
	},
	"AQuickVerifySeesLostBytesAndFetchesNoSoundOnes": func(t *testing.T, d database) {
		var fetched atomic.Int64
		bucket, ctx := store.NewMemory(), t.Context()
		d.bucket = bucket.View(func(call store.Call) error {
			if call.Op == "get" {
				fetched.Add(1)
			}
			return nil
		})
		s := d.store()
		open(t, s, whole, 1).addImaged(strings.Repeat("x", 300<<10), "b", "c")
		fetched.Store(0)
		_, err := Verify(ctx, s, whole, false)
		if must(t, err); fetched.Load() > 0 {
			t.Errorf("it fetched %d files from the bucket", fetched.Load())
		}
		blobs, err := bucket.List(ctx, "blobs")
		must(t, err)
		for _, name := range blobs {
			must(t, bucket.Delete(ctx, "blobs/"+name))
		}
		_, err = Verify(ctx, s, whole, false)
		is(t, err, region.ErrDamaged)
	},
	"LostBytesAreDamageThatARepairGetsPast": func(t *testing.T, d database) {
		s, ctx := d.store(), t.Context()
		large := strings.Repeat("x", 300<<10)
		open(t, s, whole, 1).addImaged(large, "b", "c")
		blobs, err := d.bucket.List(ctx, "blobs")
		must(t, err)
		for _, name := range blobs {
			must(t, d.bucket.Delete(ctx, "blobs/"+name))
		}
		_, err = tryOpen(t, s, whole, 2)
		is(t, err, region.ErrDamaged)
		_, err = Verify(ctx, s, whole, true)
		is(t, err, region.ErrDamaged)
		left, err := Salvage(ctx, s, whole, store.NewMemory())
		must(t, err)
		must(t, Replace(ctx, s, whole, 3, left.FreeID, func() (Contents, store.Store, error) { return Contents{}, store.NewMemory(), nil }))
		open(t, s, whole, 4).add("again")
	},
}

func TestOnPostgres(t *testing.T) {
	p := fixture.Postgres(t)
	for name, test := range onPostgres {
		t.Run(name, func(t *testing.T) { test(t, database{t, p.NewDatabase(), store.NewMemory()}) })
	}
}
