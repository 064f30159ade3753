package soak

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

const (
	table     = "soak"
	registers = 12
	writers   = 3
	// The pauses keep a campaign well under one core.
	operationPause = 100 * time.Millisecond
	ledgerPause    = 250 * time.Millisecond
	changePause    = 600 * time.Millisecond
	listingPause   = 400 * time.Millisecond
	bulkPause      = 4 * time.Second
)

const wrongClock = "ahead of the server's clock"

var (
	keys          = storm.Keys(registers)
	injectedCause = regexp.MustCompile(wrongClock + `|input/output error|no space left|HTTP 50[07]`)
)

// A workload is all that clients do. They can be paused, so that what they saw can be checked.
type workload struct {
	ctx    context.Context // ends with the first failure
	fail   context.CancelCauseFunc
	client *client.Client
	diary  *log.Logger

	history storm.History
	calls   storm.Calls
	bank    storm.Bank
	ledger  ledger
	shapers []*storm.Shaper
	epochs  epochs
	bulk    bulk
	owners  owners

	routeWatcher   *storm.Watcher[region.Route]
	counterWatcher *storm.Watcher[storm.Counter]

	workers []worker
	stop    chan struct{}
	running sync.WaitGroup

	changes, savepoints, restores, migrations, refusals atomic.Int64
}

// A worker repeats a step, a pause apart.
type worker struct {
	pause time.Duration
	step  func() error
}

func newWorkload(c *cluster, seed uint64, diary *log.Logger) *workload {
	dial := func() *client.Client { return harness.At(c.fleet.T, c.fleet.ZK).Client }
	w := &workload{client: dial(), diary: diary, epochs: epochs{}, bulk: bulk{dir: c.t.TempDir()}}
	w.ctx, w.fail = context.WithCancelCause(c.t.Context())
	w.history.Excuse, w.calls.Excuse = w.excuseWrite, w.excuseWrite
	must(c.t, w.client.Admin().CreateTable(w.ctx, table, client.TableSpec{}))
	must(c.t, w.client.Admin().CreateTable(w.ctx, own, client.TableSpec{Group: own}))
	must(c.t, w.createFragile())
	route, err := w.client.Table(fragile).Locate(w.ctx, "")
	must(c.t, err)
	c.fragileDir, w.owners = path.Join("shards", route.UID, route.Hash()), owners{c.programs, map[string]uint64{}}
	w.routeWatcher, err = storm.WatchRoutes(w.ctx, dial().Table(table), keys)
	c.t.Cleanup(w.routeWatcher.Stop)
	must(c.t, err)
	w.counterWatcher, err = storm.WatchCounters(w.ctx, dial(), keys)
	c.t.Cleanup(w.counterWatcher.Stop)
	must(c.t, err)
	for i := range uint64(writers) {
		c, random := dial(), rand.New(rand.NewPCG(seed, i))
		w.workers = append(w.workers, worker{operationPause, func() error {
			w.history.Step(w.ctx, c.Table(table), keys, random)
			w.calls.Step(w.ctx, c, keys, random)
			return nil
		}})
	}
	for half := range slices.Chunk(keys, registers/2) {
		w.shapers = append(w.shapers, &storm.Shaper{Table: table, Keys: half})
	}
	w.shapers = append(w.shapers, &storm.Shaper{Table: own, Group: own, Keys: keys[:registers/2]})
	w.shapers = append(w.shapers, &storm.Shaper{Table: storm.Counters, Group: storm.Counters, Keys: keys[:registers/2]})
	for _, name := range storm.BankTables {
		w.shapers = append(w.shapers, &storm.Shaper{Table: name, Group: storm.Counters, Keys: storm.BankKeys})
	}
	customer, orders := dial(), rand.New(rand.NewPCG(seed, writers))
	w.workers = append(w.workers, worker{operationPause, func() error {
		if err := w.bank.Step(w.ctx, customer, orders); err != nil {
			w.excuseWrite(err)
		}
		return nil
	}})
	for i, shaper := range w.shapers {
		shaper.Client, shaper.Random = dial(), rand.New(rand.NewPCG(^seed, uint64(i)))
		w.workers = append(w.workers, worker{changePause, func() error { return w.attempt(&w.changes, shaper.Step(w.ctx)) }})
	}
	w.workers = append(w.workers,
		worker{ledgerPause, w.extendLedger},
		worker{listingPause, func() error { return w.epochs.observe(w.ctx, w.client) }},
		worker{listingPause, func() error { return second(w.owners.ask(w.ctx)) }},
		worker{listingPause, func() error { return second(w.readFragile()) }},
		worker{bulkPause, w.saveAndRestore},
		worker{bulkPause, w.migrate})
	return w
}

// excuseWrite allows the one error that a read or a write may end in: a server whose clock is far behind refuses writes.
func (w *workload) excuseWrite(err error) bool {
	if !strings.Contains(err.Error(), wrongClock) {
		w.fail(err)
		return false
	}
	w.refuse(err)
	return true
}

// refused reports whether an error is one with which a fault may call off a change, a savepoint or a migration.
// Running out of patience is none.
func refused(err error) bool {
	if _, broken := errors.AsType[violation](err); err == nil || broken || errors.Is(err, storm.ErrAlreadyDone) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return false
	}
	return errors.Is(err, region.ErrUnavailable) || injectedCause.MatchString(err.Error())
}

// A violation is a promise that was broken.
type violation struct{ error }

func violated(format string, args ...any) error { return violation{fmt.Errorf(format, args...)} }

// attempt counts a success or a refusal, and returns any other error.
func (w *workload) attempt(successes *atomic.Int64, err error) error {
	if refused(err) {
		w.refuse(err)
		return nil
	}
	if err == nil {
		successes.Add(1)
	}
	return err
}

func (w *workload) refuse(err error) {
	w.refusals.Add(1)
	w.diary.Printf("  refused (%s): %v", rpc.KindName(err), err)
}

func (w *workload) start() {
	stop := make(chan struct{})
	w.stop = stop
	for _, worker := range w.workers {
		w.running.Go(func() {
			for w.ctx.Err() == nil {
				if err := worker.step(); err != nil {
					w.fail(err)
				}
				select {
				case <-stop:
					return
				case <-w.ctx.Done():
				case <-time.After(worker.pause):
				}
			}
		})
	}
}

// further returns a function that reports whether there have been reads or writes, and a change of layout, since.
func (w *workload) further() func() bool {
	operations, changes := w.history.Len(), w.changes.Load()
	return func() bool { return w.history.Len() > operations+writers && w.changes.Load() > changes }
}

// pause returns a function that reports whether every worker has finished its step.
func (w *workload) pause() func() bool {
	close(w.stop)
	var paused atomic.Bool
	go func() {
		w.running.Wait()
		paused.Store(true)
	}()
	return paused.Load
}

func (w *workload) abort() {
	w.fail(nil)
	w.running.Wait()
}

func (w *workload) failure() error { return context.Cause(w.ctx) }

// verify checks everything, while the workers are paused.
func (w *workload) verify() {
	for _, key := range keys {
		w.history.Get(w.ctx, w.client.Table(table), key)
	}
	errs := []error{w.history.Verify(), w.verifyLedger(), w.epochs.observe(w.ctx, w.client), w.verifyCopy(), w.verifyMigrated(), w.verifyFragile(), w.owners.verify(w.ctx)}
	errs = append(errs, w.calls.Verify(w.ctx, w.client, keys), w.bank.Verify(w.ctx, w.client), w.verifyAuditTime())
	errs = append(errs, storm.VerifyLayout(w.ctx, w.shapers...), w.routeWatcher.Verify(w.ctx), w.counterWatcher.Verify(w.ctx))
	if err := errors.Join(errs...); err != nil {
		w.fail(err)
	}
	w.history.Forget()
}

func second[T any](_ T, err error) error { return err }
