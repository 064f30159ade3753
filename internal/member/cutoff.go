package member

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
)

// A region's close waits for its running calls, so a stream or a long poll has to be told to end.
// Most calls never look at their context, and must not pay for one that can be cancelled. So a
// callContext joins its parent to the region's cutoff only when it is first asked for its channel.

var errClosing = errors.New("the region is closing")

// A callContext ends with its parent, or when its region's calls are cut off.
type callContext struct {
	context.Context
	cutoffs *cutoffs
	region  *owned
	stream  bool
	joined  atomic.Pointer[joint]
}

func (c *callContext) join() context.Context {
	if c.joined.Load() == nil {
		c.joined.CompareAndSwap(nil, c.cutoffs.join(c))
	}
	return c.joined.Load().ctx
}

func (c *callContext) Done() <-chan struct{} { return c.join().Done() }

func (c *callContext) Err() error {
	if c.joined.Load() == nil && !c.region.closing() && c.Context.Err() == nil {
		return nil
	}
	return c.join().Err()
}

// AfterFunc spares each context that is derived from this one a goroutine.
func (c *callContext) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.join(), f) }

// canceled reports whether the call was told to end because its region is closing.
func (c *callContext) canceled() bool {
	j := c.joined.Load()
	return j != nil && errors.Is(context.Cause(j.ctx), errClosing)
}

// A joint is shared by the calls of a region whose parents end together. It is not cancelled when a call
// returns, since work that the call has started may go on under its context.
type joint struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
}

type jointKey struct {
	parent <-chan struct{}
	stream bool
}

// cutoffs holds each joint until its parent ends or its region closes.
type cutoffs struct {
	mu     sync.Mutex
	joints map[*owned]map[jointKey]*joint
}

func (cs *cutoffs) join(c *callContext) *joint {
	o, key := c.region, jointKey{c.Context.Done(), c.stream}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if j := cs.joints[o][key]; j != nil {
		return j
	}
	j := &joint{}
	j.ctx, j.cancel = context.WithCancelCause(c.Context)
	if o.gate.Load()&gateCanceled != 0 || c.stream && o.closing() {
		j.cancel(errClosing)
		return j
	}
	if cs.joints == nil {
		cs.joints = map[*owned]map[jointKey]*joint{}
	}
	if cs.joints[o] == nil {
		cs.joints[o] = map[jointKey]*joint{}
	}
	cs.joints[o][key] = j
	context.AfterFunc(j.ctx, func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		if delete(cs.joints[o], key); len(cs.joints[o]) == 0 {
			delete(cs.joints, o)
		}
	})
	return j
}

// cancel ends the streams of a region that has been shut, or all its calls.
func (cs *cutoffs) cancel(o *owned, all bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if all {
		o.gate.Or(gateCanceled)
	}
	for key, j := range cs.joints[o] {
		if all || key.stream {
			j.cancel(errClosing)
		}
	}
}

// newCallContext takes a context from the slot's block, which makes one allocation do for many calls.
func (s *slot) newCallContext() *callContext {
	const block = 32
	if s == nil {
		return &callContext{}
	}
	if len(s.spare) == 0 {
		s.spare = make([]callContext, block)
	}
	c := &s.spare[0]
	s.spare = s.spare[1:]
	return c
}
