package session

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

// lanes let small requests for one destination share a call. Nobody waits for company: a request is
// queued only while its lane has as many calls in flight as it may, and goes out with the next.
type lanes[Request, Answer any] struct {
	// A lane has so many places for calls, each of which carries at most so many requests.
	places, most int
	// overtakeAfter, unless it is 0, is how long a queue waits for a place before it is sent without one.
	overtakeAfter time.Duration
	// send makes one call for many requests, and answers each. It calls free once, to give up its place.
	// The call belongs to none of them, so none can cancel it for the others.
	send func(ctx context.Context, to destination, items []*item[Request, Answer], free func())

	senders sync.WaitGroup
	mu      sync.Mutex
	busy    map[destination]*lane[Request, Answer] // those with a call in flight
	closed  bool
}

type destination struct{ server, method string }

type lane[Request, Answer any] struct {
	calls int
	queue []*item[Request, Answer]
	stall *time.Timer // runs while there is a queue
}

// An item is a request that waits. If it gets neither an answer nor an error, it has to go alone.
type item[Request, Answer any] struct {
	request  Request
	deadline time.Time
	done     chan struct{}
	answer   *Answer
	err      error
}

func (it *item[Request, Answer]) finish(answer *Answer, err error) {
	it.answer, it.err = answer, err
	close(it.done)
}

// enter takes a place in a lane, if one is free. The caller then makes its own call, and must leave.
func (ls *lanes[Request, Answer]) enter(to destination) (l *lane[Request, Answer], free bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.busy == nil {
		ls.busy = map[destination]*lane[Request, Answer]{}
	}
	if l = ls.busy[to]; l == nil {
		l = &lane[Request, Answer]{}
		ls.busy[to] = l
	}
	if free = l.calls < ls.places; free {
		l.calls++
	}
	return l, free
}

// leave gives a place to whatever has queued meanwhile.
func (ls *lanes[Request, Answer]) leave(to destination, l *lane[Request, Answer]) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	switch {
	case ls.busy[to] != l: // It has been overtaken.
	case len(l.queue) > 0:
		ls.dispatch(to, l, l)
	case l.calls > 1:
		l.calls--
	default:
		delete(ls.busy, to)
	}
}

// await queues a request, and waits for its answer. If ctx ends first, abandoned makes the error.
func (ls *lanes[Request, Answer]) await(ctx context.Context, to destination, request Request, abandoned func(sent bool) error) (*Answer, error) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		deadline = time.Now().Add(ShortestAttempt)
	}
	it := &item[Request, Answer]{request: request, deadline: deadline, done: make(chan struct{})}
	if !ls.enqueue(to, it) {
		return nil, nil
	}
	select {
	case <-it.done:
		return it.answer, it.err
	case <-ctx.Done():
		return nil, abandoned(!ls.withdraw(to, it))
	}
}

// enqueue fails if the lane has a free place by now.
func (ls *lanes[Request, Answer]) enqueue(to destination, it *item[Request, Answer]) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.busy[to]
	if l == nil || l.calls < ls.places || ls.closed {
		return false
	}
	l.queue = append(l.queue, it)
	switch {
	case ls.overtakeAfter == 0:
	case l.stall == nil:
		l.stall = time.AfterFunc(ls.overtakeAfter, func() { ls.overtake(to, l) })
	case len(l.queue) == 1:
		l.stall.Reset(ls.overtakeAfter)
	}
	return true
}

// overtake sends a queue that has waited too long. The calls that held it up no longer count.
func (ls *lanes[Request, Answer]) overtake(to destination, stalled *lane[Request, Answer]) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.busy[to] != stalled || len(stalled.queue) == 0 {
		return
	}
	l := &lane[Request, Answer]{}
	for ls.busy[to] = l; len(stalled.queue) > 0; l.calls++ {
		ls.dispatch(to, stalled, l)
	}
}

// withdraw reports whether an item was still queued, and so will never be sent.
func (ls *lanes[Request, Answer]) withdraw(to destination, it *item[Request, Answer]) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.busy[to]
	if l == nil || !slices.Contains(l.queue, it) {
		return false
	}
	l.queue = slices.DeleteFunc(l.queue, func(other *item[Request, Answer]) bool { return other == it })
	return true
}

// dispatch sends the head of one lane's queue, in a place of the same lane or of its successor. It needs mu.
func (ls *lanes[Request, Answer]) dispatch(to destination, from, in *lane[Request, Answer]) {
	n := min(len(from.queue), ls.most)
	items := from.queue[:n:n]
	from.queue = from.queue[n:]
	if len(from.queue) == 0 && from.stall != nil {
		from.stall.Stop()
	}
	ls.senders.Go(func() {
		last := slices.MaxFunc(items, func(a, b *item[Request, Answer]) int { return a.deadline.Compare(b.deadline) })
		ctx, cancel := context.WithDeadline(context.Background(), last.deadline)
		defer cancel()
		ls.send(ctx, to, items, func() {
			runtime.Gosched() // Those who were just answered may be back at once, and the first would take the place alone.
			ls.leave(to, in)
		})
	})
}

// close returns when no goroutine is left. The pool must be closed first.
func (ls *lanes[Request, Answer]) close() {
	ls.mu.Lock()
	ls.closed = true
	for _, l := range ls.busy {
		for _, it := range l.queue {
			it.finish(nil, nil)
		}
		l.queue = nil
	}
	ls.mu.Unlock()
	ls.senders.Wait()
}
