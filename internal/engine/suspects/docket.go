// Package suspects keeps a method that ends its process from ending one server after another.
//
// A stack overflow, an exit or a panic in another goroutine cannot be caught, so deaths are counted. What may be
// running for the second time, as after a failover, is a suspect, and is noted in the store before it runs.
// The note of a process that has died says what it was running.
//
//   - A suspect that was running alone is blamed, and parked.
//   - If there were several, each is doubted. Those next run one at a time, on trial, and the one on trial is blamed.
//
// An innocent can be blamed, as when its process is killed just then. So a parking ends by itself, with a trial,
// and does not hold for another build.
package suspects

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// After a failover, the first run of each method of each object is a suspect, since its caller may have given up and
// called anew. That lasts until both so long has passed and so many have run.
const (
	waryFor  = 2 * time.Second
	waryRuns = 64
)

// A Run names a method of one object. Its key is escaped.
type Run struct {
	Table  string `json:"table"`
	Key    string `json:"key"`
	Method string `json:"method"`
}

// A Docket is one server's account of suspects: its own, and those of the dead.
type Docket struct {
	store store.Store
	build string
	log   *slog.Logger

	// alert is unset while only a run that is known for a suspect needs a look.
	alert atomic.Bool
	// One run is on trial at a time. The alarms of each table queue apart, so that others wait behind at most one of them.
	trial   *semaphore.Weighted
	stopped chan struct{}

	mu         sync.Mutex
	alarms     map[string]*semaphore.Weighted
	failedOver time.Time
	met        map[Run]bool // since then; nil once the server is no longer wary
	notebook
	evidence
}

// New returns the docket of a server that runs the given build. It does nothing without [Docket.Keep].
func New(s store.Store, build string, log *slog.Logger) *Docket {
	return &Docket{
		store: s, build: build, log: log, trial: semaphore.NewWeighted(1), stopped: make(chan struct{}),
		alarms:   map[string]*semaphore.Weighted{},
		notebook: newNotebook(), evidence: newEvidence(),
	}
}

// Keep writes this server's notes and reads others', until ctx ends.
func (d *Docket) Keep(ctx context.Context) {
	var reading sync.WaitGroup
	reading.Go(func() { d.keepReviewing(ctx) })
	d.keepNoting(ctx)
	close(d.stopped)
	reading.Wait()
}

// FailedOver says that the server has been given a region of one that is gone.
func (d *Docket) FailedOver() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failedOver = time.Now(); d.met == nil {
		d.met = map[Run]bool{}
	}
	d.alert.Store(true)
}

// An Attempt is a run that is about to begin.
type Attempt struct {
	Table, Key, Method string
	// StartCode is that of the server's incarnation.
	StartCode uint64
	// Again says that it may have run before, in a process that it ended.
	Again, Alarm bool
}

// A ParkedError says that a method of an object is not run for now.
type ParkedError struct{ left time.Duration }

func (e ParkedError) Error() string {
	return "it is parked for this object, since a server's process ended while it ran; that lasts another " +
		e.left.Round(time.Second).String() + ", or until a new build is deployed"
}

// Unwrap returns the kind.
func (ParkedError) Unwrap() error { return region.ErrUnavailable }

// Admit returns once an attempt may run, and done must then follow the run. It fails with a [ParkedError], or as ctx ends.
// Once done has returned, the run is not blamed for a death.
func (d *Docket) Admit(ctx context.Context, a Attempt) (done func(), err error) {
	if !a.Again && !d.alert.Load() {
		return func() {}, nil
	}
	run := Run{a.Table, region.Escape(a.Key), a.Method}
	suspect, doubted, err := d.judge(run, a.Again)
	switch {
	case err != nil:
		return nil, err
	case doubted:
		return d.try(ctx, run, a)
	case suspect:
		return d.note(ctx, run, a.StartCode, false)
	}
	return func() {}, nil
}

func (d *Docket) judge(run Run, again bool) (suspect, doubted bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c := d.convicted[run]; c != nil {
		if left := time.Until(c.until); left > 0 {
			return false, false, ParkedError{left}
		}
		return true, true, nil
	}
	if len(d.met) >= waryRuns && time.Since(d.failedOver) > waryFor {
		d.met = nil
	}
	if suspect = again; d.met != nil && !d.met[run] {
		suspect, d.met[run] = true, true
	}
	d.alert.Store(d.met != nil || len(d.convicted) > 0)
	return suspect, suspect && time.Now().Before(d.doubted[run]), nil
}

// try is Admit for a run that has to be the only one on trial.
func (d *Docket) try(ctx context.Context, run Run, a Attempt) (done func(), err error) {
	if a.Alarm {
		d.mu.Lock()
		queue := cmp.Or(d.alarms[a.Table], semaphore.NewWeighted(1))
		d.alarms[a.Table] = queue
		d.mu.Unlock()
		if err := queue.Acquire(ctx, 1); err != nil {
			return nil, errWaiting
		}
		defer queue.Release(1)
	}
	if err := d.trial.Acquire(ctx, 1); err != nil {
		return nil, errWaiting
	}
	_, doubted, err := d.judge(run, true) // The wait may have outlasted the doubt.
	if !doubted {
		if d.trial.Release(1); err != nil {
			return nil, err
		}
		return func() {}, nil
	}
	ended, err := d.note(ctx, run, a.StartCode, true)
	if err != nil {
		d.trial.Release(1)
		return nil, err
	}
	return func() {
		ended()
		d.acquit(run)
		d.trial.Release(1)
	}, nil
}

var errWaiting = region.Errorf(region.ErrUnavailable, "the call waits to be run with care, since a server's process has ended")

func (d *Docket) acquit(run Run) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c := d.convicted[run]; c != nil {
		delete(d.convicted, run)
		d.spent = append(d.spent, c.files...)
		wait.Wake(d.asked)
	}
}
