// Package commits lets the callers that wait at one moment share a commit.
package commits

import (
	"context"
	"runtime"
	"sync"

	"github.com/rootmeta/rootmeta/region"
)

// maxWaiting bounds the batches that wait. Callers who give up leave their items behind, so a store that
// hangs would otherwise fill the queue for as long as new callers come.
const maxWaiting = 1024

// A Queue commits items in batches, one batch at a time and in the order in which they came. A lone item is
// never delayed. While the queue is empty it has no goroutine.
type Queue[T any] struct {
	// A batch of more than one item keeps to these bounds.
	MaxItems, MaxBytes int
	// Commit may keep its argument. Its error goes to every caller of the batch.
	Commit func([]T) error

	mu       sync.Mutex
	waiting  []*batch[T]
	draining bool
}

type batch[T any] struct {
	items []T
	bytes int
	done  chan struct{}
	err   error
}

// Do returns once item has been committed. If ctx ends first, it may be committed later.
func (q *Queue[T]) Do(ctx context.Context, item T, bytes int) error {
	b, err := q.add(item, bytes)
	if err != nil {
		return err
	}
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (q *Queue[T]) add(item T, bytes int) (*batch[T], error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := len(q.waiting)
	if n == 0 || len(q.waiting[n-1].items) == q.MaxItems || q.waiting[n-1].bytes+bytes > q.MaxBytes {
		if n == maxWaiting {
			return nil, region.Errorf(region.ErrUnavailable, "the store is overloaded: at most %d commits may wait", maxWaiting)
		}
		q.waiting = append(q.waiting, &batch[T]{done: make(chan struct{})})
	}
	b := q.waiting[len(q.waiting)-1]
	b.items, b.bytes = append(b.items, item), b.bytes+bytes
	if !q.draining {
		q.draining = true
		go q.drain()
	}
	return b, nil
}

func (q *Queue[T]) drain() {
	for b := q.take(); b != nil; b = q.take() {
		b.err = q.Commit(b.items)
		close(b.done)
	}
}

// take returns the next batch. If there is none, the caller must stop draining.
func (q *Queue[T]) take() *batch[T] {
	runtime.Gosched() // Callers that are only waiting for a core get into this batch.
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.waiting, q.draining = nil, false
		return nil
	}
	b := q.waiting[0]
	q.waiting[0], q.waiting = nil, q.waiting[1:]
	return b
}
