// Package lease is a region server's right to answer.
//
// Before a master gives away regions that are still open, it writes to the store that their server is
// dead, and waits for the length of that server's lease. So a look that finds no such notice proves two things:
//
//   - Nobody else owns the regions for that long, counted from before the look was sent: [Lease.Held].
//   - Nobody else owned them at any time before it was sent. That needs no clock: [Lease.Confirm].
package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

// maxLooks may be under way at once.
const maxLooks = 32

// ErrDead is the error of a look that has found the notice, and of a lease that has been revoked.
var ErrDead = errors.New("the server has been declared dead")

// Config says how a lease is kept.
type Config struct {
	// A look is sent Every so often, whether or not the last has been answered, and given up after Timeout.
	Length, Every, Timeout time.Duration
	// Look returns nil if the store has no notice of this server's death, and ErrDead if it has.
	Look func(context.Context) error
}

// A Lease belongs to one incarnation of a server.
type Lease struct {
	expiry  atomic.Pointer[expiry]
	revoked atomic.Bool
	config  Config
	wanted  chan struct{} // somebody waits for a look that has not been sent
	ended   wait.Signal   // a look has

	mu sync.Mutex
	// Looks are numbered as they are sent. These are the highest of each kind.
	sent, awaited, passed, failed uint64
	underWay                      int
	passedAt                      time.Time
	failure                       error
}

// An expiry is one moment on two clocks. The monotonic clock may stand still while the machine is
// suspended, and the wall clock may be set back; a lease ends as soon as either says so.
type expiry struct {
	monotonic time.Time
	wallNanos int64
}

// Acquire makes the first look.
func Acquire(ctx context.Context, config Config) (*Lease, error) {
	l := &Lease{config: config, wanted: make(chan struct{}, 1)}
	l.expiry.Store(&expiry{})
	number, _ := l.next()
	return l, l.look(ctx, number)
}

// Held reports whether the lease is in force.
func (l *Lease) Held() bool {
	e := l.expiry.Load()
	now := time.Now()
	return now.Before(e.monotonic) && now.UnixNano() < e.wallNanos && !l.revoked.Load()
}

// Revoke ends the lease for good.
func (l *Lease) Revoke() {
	l.revoked.Store(true)
	l.ended.Notify()
}

// Revoked reports whether the lease has ended for good.
func (l *Lease) Revoked() bool { return l.revoked.Load() }

// Lapsed returns for how long the lease has been over.
func (l *Lease) Lapsed() time.Duration { return max(0, time.Since(l.expiry.Load().monotonic)) }

// Blind returns how long ago a look last passed, and the error of a later one that has failed.
func (l *Lease) Blind() (time.Duration, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failed > l.passed {
		return time.Since(l.passedAt), l.failure
	}
	return time.Since(l.passedAt), nil
}

// Confirm returns nil if the server had not been declared dead when it was called. Callers share
// a look, but only one that is sent after they came.
func (l *Lease) Confirm(ctx context.Context) error {
	l.mu.Lock()
	needed := l.sent + 1
	l.awaited = needed
	l.mu.Unlock()
	l.nudge()
	for {
		ended := l.ended.Next()
		l.mu.Lock()
		passed, failed, failure := l.passed, l.failed, l.failure
		l.mu.Unlock()
		switch {
		case l.Revoked():
			return ErrDead
		case passed >= needed:
			return nil
		case failed >= needed:
			return failure
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return fmt.Errorf("the store has not answered: %w", ctx.Err())
		}
	}
}

func (l *Lease) nudge() {
	select {
	case l.wanted <- struct{}{}:
	default:
	}
}

// Keep sends looks until ctx ends or the lease is revoked, and returns why. Each tick calls watch first.
func (l *Lease) Keep(ctx context.Context, watch func()) error {
	var looks sync.WaitGroup
	defer looks.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ticker := time.NewTicker(l.config.Every)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
			watch()
		case <-l.wanted:
			if !l.dueEarly() {
				continue
			}
		}
		if number, ok := l.next(); ok {
			looks.Go(func() {
				if err := l.look(ctx, number); errors.Is(err, ErrDead) {
					stop(err)
				}
			})
		}
	}
}

// dueEarly reports whether a look should not wait for the next tick. A store that is slow or failing gets no more calls.
func (l *Lease) dueEarly() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.awaited > l.sent && l.underWay == 0 && l.passed > l.failed
}

func (l *Lease) next() (number uint64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.underWay == maxLooks {
		return 0, false
	}
	l.sent++
	l.underWay++
	return l.sent, true
}

func (l *Lease) look(ctx context.Context, number uint64) error {
	defer l.nudge()
	defer l.ended.Notify()
	ctx, cancel := context.WithTimeout(ctx, l.config.Timeout)
	defer cancel()
	until := time.Now().Add(l.config.Length)
	err := l.config.Look(ctx)

	l.mu.Lock()
	defer l.mu.Unlock()
	switch l.underWay--; {
	case errors.Is(err, ErrDead):
		l.revoked.Store(true)
	case err != nil && number > l.failed:
		l.failed, l.failure = number, err
	case err == nil && number > l.passed:
		l.passed, l.passedAt = number, time.Now()
		l.expiry.Store(&expiry{monotonic: until, wallNanos: until.UnixNano()})
	}
	return err
}
