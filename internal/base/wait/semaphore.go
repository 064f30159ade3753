package wait

import "context"

// A Semaphore is a lock, or as many as its capacity, that may be held across I/O.
type Semaphore chan struct{}

// Acquire waits for a turn. The error is ctx's.
func (s Semaphore) Acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// TryAcquire takes a turn only if one is free.
func (s Semaphore) TryAcquire() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

// Release gives a turn back.
func (s Semaphore) Release() { <-s }
