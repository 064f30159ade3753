package master

import (
	"context"
	"sync"
	"time"
)

const (
	firstBackoff = 2 * time.Millisecond
	lastBackoff  = 500 * time.Millisecond
)

func sleep(ctx context.Context, d time.Duration) error {
	return await(ctx, nil, d)
}

// await returns after d, or sooner if event closes or ctx ends.
func await(ctx context.Context, event <-chan struct{}, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-event:
	case <-timer.C:
	}
	return ctx.Err()
}

// persist repeats a step that has to happen. Only the end of ctx bounds it, since a journalled
// procedure cannot be given up; meanwhile its job shows what it waits for.
func persist(ctx context.Context, step func() error) error {
	defer waitingFor(ctx, "")
	for backoff := firstBackoff; ; backoff = min(2*backoff, lastBackoff) {
		err := step()
		if err == nil {
			return nil
		}
		waitingFor(ctx, err.Error())
		if err := sleep(ctx, backoff); err != nil {
			return err
		}
	}
}

// A signal wakes everybody who waits for something to change. The zero value is ready.
type signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// changed returns a channel that closes at the next notify. Take it before looking at the thing.
func (s *signal) changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// A semaphore is a lock, or a few of them, that may be held across I/O and given up waiting for.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) release() { <-s }
