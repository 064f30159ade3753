// Package lazy has contexts that cost next to nothing unless somebody waits on them for long.
//
// A call is bounded by two or three contexts, and nearly always ends within milliseconds. The timers, channels and maps
// of the standard ones took a quarter of a client's time.
package lazy

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Context is what [context.WithDeadline] would return, but makes that only when it is needed.
type Context struct {
	parent   context.Context
	deadline time.Time // zero for none of its own
	onWait   func(context.Context, context.CancelFunc)

	mu       sync.Mutex
	released atomic.Bool
	made     atomic.Pointer[standard]
}

type standard struct {
	context.Context
	cancel context.CancelFunc
}

// WithTimeout returns a context that must be released.
func WithTimeout(parent context.Context, timeout time.Duration) *Context {
	return &Context{parent: parent, deadline: time.Now().Add(timeout)}
}

// WithCancel returns a context that must be released. If somebody begins to wait on it before that, onWait is given the
// means to cancel it, and must not block. It may be nil.
func WithCancel(parent context.Context, onWait func(context.Context, context.CancelFunc)) *Context {
	return &Context{parent: parent, onWait: onWait}
}

// Release cancels the context. An [Await] that is under way may not see that at once.
func (c *Context) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.released.Store(true)
	if s := c.made.Load(); s != nil {
		s.cancel()
	}
}

func (c *Context) standard() *standard {
	if s := c.made.Load(); s != nil {
		return s
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.made.Load(); s != nil {
		return s
	}
	s := &standard{}
	if c.deadline.IsZero() || c.released.Load() {
		s.Context, s.cancel = context.WithCancel(c.parent)
	} else {
		s.Context, s.cancel = context.WithDeadline(c.parent, c.deadline)
	}
	if c.released.Load() {
		s.cancel()
	} else if c.onWait != nil {
		c.onWait(s.Context, s.cancel)
	}
	c.made.Store(s)
	return s
}

// Deadline implements [context.Context].
func (c *Context) Deadline() (time.Time, bool) {
	deadline, bounded := c.parent.Deadline()
	if c.deadline.IsZero() || bounded && deadline.Before(c.deadline) {
		return deadline, bounded
	}
	return c.deadline, true
}

// Done implements [context.Context].
func (c *Context) Done() <-chan struct{} { return c.standard().Done() }

// Err implements [context.Context].
func (c *Context) Err() error {
	if c.made.Load() == nil && !c.released.Load() && c.parent.Err() == nil && (c.deadline.IsZero() || time.Until(c.deadline) > 0) {
		return nil
	}
	return c.standard().Err()
}

// Value implements [context.Context], whose keys and values are of any type.
func (c *Context) Value(key any) any {
	if s := c.made.Load(); s != nil {
		return s.Value(key) // which is how a child finds a standard parent, and spares itself a goroutine
	}
	return c.parent.Value(key)
}

// brief is how long Await leaves lazy contexts as they are.
const brief = 50 * time.Millisecond

// Await returns true once done is closed, or false once ctx has ended.
func Await(ctx context.Context, done <-chan struct{}) bool {
	eager, patience := ctx, brief
	for c, ok := eager.(*Context); ok && c.made.Load() == nil && !c.released.Load(); c, ok = eager.(*Context) {
		if eager = c.parent; !c.deadline.IsZero() {
			patience = min(patience, time.Until(c.deadline))
		}
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-eager.Done():
	case <-timer.C:
	}
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
