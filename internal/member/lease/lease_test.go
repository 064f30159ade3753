package lease

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

const length = 300 * time.Millisecond

// kept runs a test on a lease whose renewals, after the first, are answered by renewal.
func kept(t *testing.T, renewal func(context.Context) error, test func(*Lease)) {
	synctest.Test(t, func(t *testing.T) {
		var acquired atomic.Bool
		l, err := Acquire(t.Context(), Config{Length: length, Every: length / 3, Timeout: 6 * time.Second, Renew: func(ctx context.Context) error {
			if !acquired.Swap(true) {
				return nil
			}
			return renewal(ctx)
		}})
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(context.Background())
		var keeping sync.WaitGroup
		keeping.Go(func() { _ = l.Keep(ctx, func() {}) })
		defer keeping.Wait()
		defer stop()
		test(l)
	})
}

func TestALeaseEndsAsSoonAsEitherClockSaysSo(t *testing.T) {
	past, future := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	for name, e := range map[string]*expiry{
		"the machine was suspended":   {monotonic: future, wallNanos: past.UnixNano()},
		"the wall clock was set back": {monotonic: past, wallNanos: future.UnixNano()},
	} {
		var l Lease
		if l.expiry.Store(e); l.Held() {
			t.Errorf("%s, and the lease still holds", name)
		}
	}
}

func TestOneSlowRenewalDoesNotLapseTheLease(t *testing.T) {
	var renewals atomic.Int64
	kept(t, func(ctx context.Context) error {
		if renewals.Add(1)%5 == 0 {
			return wait.Sleep(ctx, 2*time.Second)
		}
		return nil
	}, func(l *Lease) {
		for range 1000 {
			if time.Sleep(7 * time.Millisecond); !l.Held() {
				t.Fatal("the lease has lapsed")
			}
		}
	})
}

func TestALateAnswerConfirmsButGivesNoLease(t *testing.T) {
	kept(t, func(ctx context.Context) error { return wait.Sleep(ctx, 2*time.Second) }, func(l *Lease) {
		time.Sleep(5 * time.Second)
		if err := l.Confirm(context.Background()); err != nil || l.Held() {
			t.Errorf("confirmed with %v, and held is %v", err, l.Held())
		}
	})
}

func TestARenewalThatWasSentEarlierConfirmsNothing(t *testing.T) {
	var dead atomic.Bool
	kept(t, func(ctx context.Context) error {
		found := dead.Load()
		if err := wait.Sleep(ctx, time.Second); err != nil || !found {
			return err
		}
		return ErrDead
	}, func(l *Lease) {
		time.Sleep(3*time.Second + time.Millisecond)
		dead.Store(true) // Ten renewals are on their way back, and none has seen this.
		if err := l.Confirm(context.Background()); !errors.Is(err, ErrDead) {
			t.Errorf("got %v, want %v", err, ErrDead)
		}
	})
}

func TestCallersShareRenewals(t *testing.T) {
	var renewals atomic.Int64
	kept(t, func(ctx context.Context) error {
		renewals.Add(1)
		return wait.Sleep(ctx, time.Second)
	}, func(l *Lease) {
		var callers sync.WaitGroup
		for range 1000 {
			time.Sleep(time.Millisecond)
			callers.Go(func() {
				if err := l.Confirm(context.Background()); err != nil {
					t.Error(err)
				}
			})
		}
		if callers.Wait(); renewals.Load() > 25 {
			t.Errorf("%d renewals in two seconds", renewals.Load())
		}
	})
}
