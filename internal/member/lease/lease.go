// Package lease is a region server's right to answer.
//
// Before a master gives away regions that are still open, it writes a notice of their server's death to the
// store, and then waits for the length of that server's lease. A server renews its lease by reading the store.
// A renewal that finds no notice proves two things:
//
//   - Nobody else owned the server's regions at any time before the renewal was sent, because the notice
//     always comes before a new owner. This needs no clock, and is what [Lease.Confirm] rests on.
//   - Nobody else will own them for the length of the lease, counted from when the renewal was sent. The
//     master's wait can only have begun after that moment. This is [Lease.Held].
//
// Both count from the sending, never from the answer. Suppose that a renewal reads the store, and its answer is
// delayed. The master writes the notice, waits out the lease and opens the regions elsewhere, where a row is written.
// If the late answer now began a lease, or confirmed a read that had come meanwhile, the old row would be served.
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

// maxRenewals may be under way at once.
const maxRenewals = 32

// ErrDead is the error of a renewal that has found the notice, and of a lease that has been revoked.
var ErrDead = errors.New("the server has been declared dead")

// Config says how a lease is kept.
type Config struct {
	// A renewal is sent Every so often, whether or not the last has been answered, and given up after Timeout.
	Length, Every, Timeout time.Duration
	// Renew returns nil if the store has no notice of this server's death, and ErrDead if it has.
	Renew func(context.Context) error
}

// A Lease belongs to one incarnation of a server.
type Lease struct {
	expiry  atomic.Pointer[expiry]
	revoked atomic.Bool
	config  Config
	wanted  chan struct{} // somebody waits for a renewal that has not been sent
	ended   wait.Signal   // a renewal has ended

	mu sync.Mutex
	// Renewals are numbered as they are sent. These are the highest of each kind.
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

// Acquire makes the first renewal.
func Acquire(ctx context.Context, config Config) (*Lease, error) {
	l := &Lease{config: config, wanted: make(chan struct{}, 1)}
	l.expiry.Store(&expiry{})
	number, _ := l.next()
	return l, l.renew(ctx, number)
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

// Unanswered returns how long ago a renewal last passed, and the error of a later one that has failed.
func (l *Lease) Unanswered() (time.Duration, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failed > l.passed {
		return time.Since(l.passedAt), l.failure
	}
	return time.Since(l.passedAt), nil
}

// Confirm returns nil if the server had not been declared dead when it was called. Callers share
// a renewal, but only one that is sent after they came: an earlier one may have read the store before the notice.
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
	wait.Wake(l.wanted)
}

// Keep sends renewals until ctx ends or the lease is revoked, and returns why. Each tick calls watch first.
func (l *Lease) Keep(ctx context.Context, watch func()) error {
	var renewals sync.WaitGroup
	defer renewals.Wait()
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
			renewals.Go(func() {
				if err := l.renew(ctx, number); errors.Is(err, ErrDead) {
					stop(err)
				}
			})
		}
	}
}

// dueEarly reports whether a renewal should not wait for the next tick. A store that is slow or failing gets no more calls.
func (l *Lease) dueEarly() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.awaited > l.sent && l.underWay == 0 && l.passed > l.failed
}

func (l *Lease) next() (number uint64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.underWay == maxRenewals {
		return 0, false
	}
	l.sent++
	l.underWay++
	return l.sent, true
}

func (l *Lease) renew(ctx context.Context, number uint64) error {
	defer l.nudge()
	defer l.ended.Notify()
	ctx, cancel := context.WithTimeout(ctx, l.config.Timeout)
	defer cancel()
	until := time.Now().Add(l.config.Length)
	err := l.config.Renew(ctx)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.underWay--
	switch {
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
