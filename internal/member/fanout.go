package member

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

// fanOutWorkers bounds the calls of the Handler that one command makes at a time, by default.
const fanOutWorkers = 16

// progressEvery is how often a slow fan-out tells of the calls that have succeeded.
const progressEvery = 250 * time.Millisecond

// A fanOut makes one call into the program's own code for each of many regions. Such a call may
// panic or never return, so a few workers make the calls and one timer watches them all.
type fanOut struct {
	what  string // names the call in errors
	size  int
	route func(i int) region.Route
	call  func(ctx context.Context, i int) error
	// overdue, if set, hears of a call that will be reported as timed out. It must not block.
	overdue func(i int)
	// late, if set, hears how an overdue call ended.
	late func(i int, err error)
	// progress, if set, hears once of each call that has succeeded, while others may still run.
	progress func(succeeded []int)
	// persist says to make the remaining calls, late, even if every worker is stuck.
	persist bool
	// pausing says that regions serve nothing until it ends.
	pausing bool

	timeout time.Duration
	log     *slog.Logger
	changed chan struct{} // a worker has left

	mu       sync.Mutex
	next     int
	workers  []worker
	errs     []error
	reported bool
	untold   []int // to progress
}

type worker struct {
	index   int
	began   time.Time
	cancel  context.CancelFunc
	overdue bool
	gone    bool
}

// fanOut returns the error of each call, once each has ended or is overdue.
func (m *Member) fanOut(ctx context.Context, b *fanOut) []error {
	b.timeout, b.log, b.changed = m.config.HandlerTimeout, m.log, make(chan struct{}, 1)
	b.errs = make([]error, b.size)
	if b.progress != nil {
		b.untold = make([]int, 0, b.size)
	}
	workers := fanOutWorkers
	if b.pausing {
		workers = m.config.Openers
	}
	b.workers = make([]worker, min(b.size, workers))
	b.next = len(b.workers)
	began := time.Now()
	for i := range b.workers {
		w := &b.workers[i]
		w.index, w.began = i, began
		go b.work(ctx, w.arm(ctx), w)
	}
	timer := time.NewTimer(b.timeout)
	defer timer.Stop()
	for {
		wait, waiting := b.watch()
		if !waiting {
			b.tell()
			return b.errs
		}
		if b.progress != nil {
			wait = min(wait, progressEvery)
		}
		timer.Reset(wait)
		select {
		case <-timer.C:
			b.tell()
		case <-b.changed:
		}
	}
}

// each is fanOut for calls that only have to be made.
func (m *Member) each(ctx context.Context, what string, routes []region.Route, call func(context.Context, region.Route) error) []error {
	return m.fanOut(ctx, &fanOut{
		what:  what,
		size:  len(routes),
		route: func(i int) region.Route { return routes[i] },
		call:  func(ctx context.Context, i int) error { return call(ctx, routes[i]) },
	})
}

func (b *fanOut) tell() {
	b.mu.Lock()
	succeeded := b.untold
	b.untold = nil
	b.mu.Unlock()
	if len(succeeded) > 0 {
		b.progress(succeeded)
	}
}

// arm returns the context for a worker's calls. They share it until one is overdue.
func (w *worker) arm(parent context.Context) (ctx context.Context) {
	ctx, w.cancel = context.WithCancel(parent)
	return ctx
}

func (b *fanOut) work(parent, ctx context.Context, w *worker) {
	for more := true; more; {
		err := b.guarded(ctx, w.index)
		b.mu.Lock()
		if w.overdue {
			b.mu.Unlock()
			if b.late != nil {
				b.late(w.index, err)
			}
			b.mu.Lock()
			w.cancel()
			ctx = w.arm(parent) //nolint:fatcontext // It replaces the last one, and is not its child.
		} else if b.errs[w.index] = err; err == nil && b.progress != nil {
			b.untold = append(b.untold, w.index)
		}
		if more = b.next < b.size; more {
			w.index, w.began, w.overdue = b.next, time.Now(), b.reported
			b.next++
		} else {
			w.gone = true
			w.cancel()
		}
		b.mu.Unlock()
	}
	wait.Wake(b.changed)
}

func (b *fanOut) guarded(ctx context.Context, i int) (err error) {
	defer func() {
		if p := recover(); p != nil {
			route := b.route(i)
			b.log.Error("the handler panicked", "table", route.Table, "region", route.Name(), "call", b.what, "panic", p, "stack", string(debug.Stack()))
			err = panicError{b.what, fmt.Sprint(p)}
		}
	}()
	return b.call(ctx, i)
}

type panicError struct{ what, value string }

func (e panicError) Error() string { return e.what + " panicked: " + region.Escape(e.value) }

// watch gives up on the calls that are overdue, and returns how long the next has left.
func (b *fanOut) watch() (wait time.Duration, waiting bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wait = b.timeout
	now := time.Now()
	for i := range b.workers {
		w := &b.workers[i]
		if w.gone || w.overdue {
			continue
		}
		if left := b.timeout - now.Sub(w.began); left > 0 {
			wait, waiting = min(wait, left), true
			continue
		}
		w.overdue = true
		w.cancel()
		b.giveUp(w.index, overdueError{b.what, b.timeout})
	}
	if waiting {
		return wait, true
	}
	for i := b.next; i < b.size; i++ { // Only if every worker is stuck.
		if b.errs[i] = (overdueError{"an earlier " + b.what, b.timeout}); b.persist {
			b.giveUp(i, b.errs[i])
		}
	}
	if !b.persist {
		b.next = b.size
	}
	b.reported = true
	return 0, false
}

func (b *fanOut) giveUp(i int, err error) {
	b.errs[i] = err
	if b.overdue != nil {
		b.overdue(i)
	}
}

type overdueError struct {
	what    string
	timeout time.Duration
}

func (e overdueError) Error() string {
	return fmt.Sprintf("%s did not end within %v", e.what, e.timeout)
}
