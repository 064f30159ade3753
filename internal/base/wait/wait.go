// Package wait holds the ways in which one goroutine waits: for a time, or for a change.
//
// Every wait ends with its context, and is made on channels. So a fake clock moves on during it,
// as it does not while a goroutine waits for a [sync.Mutex].
package wait

import (
	"context"
	"time"
)

// Sleep returns after d, or sooner if ctx ends. The error is ctx's.
func Sleep(ctx context.Context, d time.Duration) error {
	return For(ctx, nil, d)
}

// For is [Sleep] that also returns when event closes.
func For(ctx context.Context, event <-chan struct{}, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-event:
	case <-timer.C:
	}
	return ctx.Err()
}

// Closed reports whether event has closed. It does not wait.
func Closed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

// Wake leaves a token in a channel that has room for one, unless one is there already.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
