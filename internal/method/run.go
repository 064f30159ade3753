package method

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/lazy"
	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const maxErrorBytes, maxCodeBytes = 4 << 10, 255

// An overdueError is the limit that a handler has run past.
type overdueError time.Duration

func (e overdueError) Error() string {
	return "it did not end within the limit of " + time.Duration(e).String()
}
func (overdueError) Unwrap() error { return region.ErrInvalid }

// An Outcome is how a method ended.
type Outcome struct {
	// Response is final. If it has an error, the transaction has no writes.
	Response *wire.CallResponse
	// Panic is set if the method panicked.
	Panic *Panic
	// Took is how long it ran. CPU is about how much of that it used a processor, or 0 if it was quick.
	Took, CPU time.Duration
	// Running is set if the method was abandoned, and closes when it does return.
	Running <-chan struct{}
}

// A Panic is for the log. Its text may hold anything that the method had, so the caller gets only the id.
type Panic struct{ ID, Text, Stack string }

// An OwnError is one that a method returned.
type OwnError struct {
	Err  error
	Code string
}

func (e OwnError) Error() string { return e.Err.Error() }
func (e OwnError) Unwrap() error { return e.Err }

// ending is what a method's goroutine leaves.
type ending struct {
	reply []byte
	err   error
	panic *Panic
	done  chan struct{}
}

// Run runs the method, and ends the transaction. An error says that nothing was decided, since ctx ended
// or the rows could not be read; the outcome then has no response.
func (h *Handler) Run(ctx context.Context, txn *Txn, argument []byte) (outcome Outcome, err error) {
	limited, stop := context.WithTimeoutCause(ctx, h.timeLimit, overdueError(h.timeLimit))
	defer stop()
	own := lazy.WithCancel(limited, nil)
	txn.cancel = own.Release
	defer txn.cancel()
	txn.readOnly, txn.trace = h.readOnly, tracing.Save(ctx)
	e, began := &ending{done: make(chan struct{})}, time.Now()
	txn.Workers.Go(func() { h.guard(own, txn, argument, e) }) // A goroutine cannot be stopped, but it can be left behind.
	var reply []byte
	var failure error
	select {
	case <-e.done:
		reply, failure, outcome.Panic = e.reply, e.err, e.panic
	case <-limited.Done():
		outcome.Running = e.done
	}
	txn.do(func() { txn.over = true })
	outcome.Took = time.Since(began)
	outcome.CPU = h.meter.estimate(outcome.Took)
	switch {
	case txn.broken != nil:
		return outcome, txn.broken
	case ctx.Err() != nil:
		return outcome, region.Errorf(region.ErrUnavailable, "method %s was called off: %v", h.name, context.Cause(ctx))
	case txn.refused != nil:
		failure = txn.refused
	case limited.Err() != nil:
		failure = overdueError(h.timeLimit)
	case failure == nil && h.readOnly:
		failure = within("its reply", len(reply), MaxQueryReplyBytes)
	case failure == nil:
		failure = within("its reply", len(reply), MaxReplyBytes)
	}
	if outcome.Response = (&wire.CallResponse{Reply: reply}); failure != nil {
		outcome.Response = h.Refusal(failure)
		txn.discard()
	}
	return outcome, nil
}

func (h *Handler) guard(ctx context.Context, txn *Txn, argument []byte, e *ending) {
	defer close(e.done)
	returned := false
	defer func() {
		if p := recover(); !returned { // With no panic, it called runtime.Goexit.
			e.panic = &Panic{ID: rand.Text(), Text: clip(fmt.Sprint(p), maxErrorBytes), Stack: string(debug.Stack())}
			e.err = fmt.Errorf("it panicked; the server's log has the cause, under the id %s", e.panic.ID)
		}
	}()
	h.meter.measure(func() { e.reply, e.err = h.run(ctx, txn, argument) })
	if own, ok := errors.AsType[OwnError](e.err); ok { // The error's methods are the user's code too.
		e.err = OwnError{rpc.Error(&wire.Error{Kind: rpc.KindName(own.Err), Message: own.Error()}), own.Code}
	}
	returned = true
}

// Refusal returns the response of a call that has failed.
func (h *Handler) Refusal(failure error) *wire.CallResponse {
	own, isOwn := errors.AsType[OwnError](failure)
	if failure = fmt.Errorf("method %s of %s changed nothing: %w", h.name, h.table, failure); isOwn {
		failure = own.Err
	}
	return &wire.CallResponse{Error: &wire.Error{Kind: rpc.KindName(failure), Message: clip(failure.Error(), maxErrorBytes)}, Own: isOwn, Code: clip(own.Code, maxCodeBytes)}
}

func clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "\uFFFD")
}

// Result returns the reply that a response has, or its error, which is an [OwnError] if the method's.
func Result(response *wire.CallResponse) ([]byte, error) {
	err := rpc.Error(response.GetError())
	if err != nil && response.GetOwn() {
		err = OwnError{err, response.GetCode()}
	}
	return response.GetReply(), err
}
