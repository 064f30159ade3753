package shard

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

func TestOneAppendCostsOneDurableWrite(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		var calls []string
		var opened atomic.Bool
		a := open(t, w.through(func(c store.Call) error {
			if !c.Done && opened.Load() {
				calls = append(calls, c.Op)
			}
			return nil
		}), whole, 1)
		opened.Store(true)
		a.add("a")
		equal(t, fmt.Sprint(calls), map[bool]string{true: "[write sync has]", false: "[create]"}[w.appends])
	})
}

func TestCallersOfASlowStoreShareEachWrite(t *testing.T) {
	const callers, rounds = 64, 20
	inWorld(t, false, func(t *testing.T, w world) {
		var calls atomic.Int64
		a := open(t, store.WithoutAppend(w.View(delay(20*time.Millisecond)).View(func(c store.Call) error {
			if c.Done {
				calls.Add(1)
			}
			return nil
		})), whole, 1)
		calls.Store(0)
		var group sync.WaitGroup
		for caller := range uint64(callers) {
			group.Go(func() {
				random := rand.New(rand.NewPCG(1, caller))
				for range rounds {
					time.Sleep(time.Duration(random.IntN(int(3 * time.Millisecond)))) // the way to the client and back
					if err := a.try("a"); err != nil {
						t.Error(err)
					}
				}
			})
		}
		group.Wait()
		// Callers that took turns in two halves would need twice as many.
		if calls.Load() > rounds+1 {
			t.Errorf("%d calls for %d rounds", calls.Load(), rounds)
		}
	})
}

func TestALoneCallerNeverWaitsForCompany(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w world) {
		a := open(t, w.through(delay(20*time.Millisecond)), whole, 1)
		began := time.Now()
		a.add("a", "b", "c")
		equal(t, time.Since(began), 60*time.Millisecond)
	})
}

func TestACallerThatGivesUpLearnsWhetherItsEntryCouldStillLand(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		tr := w.trap()
		a := open(t, tr.Store, whole, 1)
		impatient := func(line string) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := a.Append(ctx, 1, []byte(line))
			return err
		}
		resume := tr.pause(t, w.batchWrite(false), func() error { return impatient("writing") })
		is(t, impatient("waiting"), region.ErrUnavailable, context.DeadlineExceeded)
		synctest.Wait()
		is(t, resume(), region.ErrUnknownOutcome)
		a.add("next")
		a.holds("writing next")
	})
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w world) {
		tr := w.trap()
		a := open(t, tr.Store, whole, 1)
		resume := tr.pause(t, w.batchWrite(false), func() error { return a.try("a") })
		ctx, cancel := context.WithCancel(t.Context())
		large := make([]byte, MaxEntryBytes)
		for range maxQueuedBytes / MaxEntryBytes {
			go a.Append(ctx, 1, large) //nolint:errcheck // It only fills the queue.
		}
		synctest.Wait()
		is(t, a.try("refused"), region.ErrUnavailable)
		cancel()
		synctest.Wait()
		must(t, resume())
		a.add("b")
		a.holds("a b")
	})
}

func TestBadEntriesAreRefusedAndHarmNothing(t *testing.T) {
	inWorld(t, true, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		for op, data := range map[Op][]byte{0: nil, opRetire: nil, 1: make([]byte, MaxEntryBytes+1)} {
			_, err := a.Append(t.Context(), op, data)
			is(t, err, region.ErrInvalid)
		}
		a.add("a")
		a.Close()
		is(t, a.try("b"), region.ErrUnavailable)
	})
}
