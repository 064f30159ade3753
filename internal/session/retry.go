package session

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/lazy"
	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// The pace of retries.
const (
	// A pause is a quarter of the time spent so far, so a short outage is overshot by little.
	ShortestPause = time.Millisecond
	LongestPause  = 200 * time.Millisecond
	// An attempt may take a third of the time spent so far, so slow work ends at last.
	ShortestAttempt = 1500 * time.Millisecond
	// One that has run out of time is followed by one of twice its length, up to patientAttempt: the store may just be slow.
	patientAttempt = 6 * time.Second
	// An attempt that the operation's end cuts short sooner than this has found out nothing.
	tellingAttempt = 500 * time.Millisecond
)

// Retry is the one retry loop. It repeats attempt after a refusal or no reply, until ctx ends or
// the client's timeout passes. Each attempt has a deadline of its own. The error for running out
// of time is [region.ErrUnavailable], and says what was being done and what it last ran into.
func (s *Session) Retry(ctx context.Context, what string, attempt func(context.Context) error) error {
	began := time.Now()
	end, bounded := ctx.Deadline()
	if own := began.Add(s.timeout); s.timeout > 0 && (!bounded || own.Before(end)) {
		end, bounded = own, true
	}
	over := func() bool { return ctx.Err() != nil || bounded && !time.Now().Before(end) }
	clip := func(d time.Duration) time.Duration {
		if bounded {
			return min(d, time.Until(end))
		}
		return d
	}
	var last error
	for patience, retries := ShortestAttempt, 0; !over(); retries++ {
		traced, span := ctx, tracing.Span{}
		if last != nil {
			s.retries.Add(1)
			traced, span = tracing.Start(ctx, tracing.Step{Name: "retry"})
			span.SetInt("rootmeta.retries", retries)
		}
		started := time.Now()
		limited := lazy.WithTimeout(traced, clip(max(patience, started.Sub(began)/3)))
		err := attempt(limited)
		expired := limited.Err()
		limited.Release()
		if f, ok := errors.AsType[FinalError](err); ok {
			span.End(rpc.Outcome(f.Err))
			return f.Err
		}
		span.End(rpc.Outcome(err))
		if err == nil || !Transient(err) && !errors.Is(err, expired) {
			return err
		}
		if expired != nil {
			patience = min(2*patience, patientAttempt)
		}
		if last == nil || !over() || time.Since(started) >= tellingAttempt {
			last = err
		}
		pause := min(max(time.Since(began)/4, ShortestPause), LongestPause)
		pause += rand.N(pause/4) - pause/8 // so that clients do not retry in step
		pause -= time.Since(started)       // A slow attempt has been pause enough.
		s.log.DebugContext(ctx, "retrying", "operation", what, "pause", pause, "error", err)
		_ = wait.Sleep(ctx, clip(pause)) // over sees the same error.
	}
	return giveUp(ctx, what, time.Since(began), last)
}

// Transient reports whether another attempt may fare better.
func Transient(err error) bool {
	return errors.Is(err, region.ErrStaleRoute) || errors.Is(err, region.ErrUnavailable) || errors.Is(err, rpc.ErrNoReply)
}

// A FinalError ends the retry loop, whatever its kind.
type FinalError struct{ Err error }

func (f FinalError) Error() string { return f.Err.Error() }

// An interrupted operation has a kind, and also matches the context's error for what ended it.
type interrupted struct {
	error
	cause error
	last  error // what its last attempt ran into, if anything
}

func (e interrupted) Unwrap() []error { return []error{e.error, e.cause} }

// Interrupted makes err also match the error of the context that ended its operation.
func Interrupted(err, cause error) error { return interrupted{error: err, cause: cause} }

// GiveUp returns the error of an operation that has run out of time, or was canceled.
func GiveUp(ctx context.Context, what string, spent time.Duration, last error) error {
	return giveUp(ctx, what, spent, last)
}

func giveUp(ctx context.Context, what string, spent time.Duration, last error) interrupted {
	message, cause := fmt.Sprintf("%s: timed out after %v", what, spent.Round(10*time.Millisecond)), context.DeadlineExceeded
	if errors.Is(ctx.Err(), context.Canceled) {
		message, cause = what+": canceled", context.Canceled
	}
	if last != nil {
		message += ": " + last.Error()
	}
	return interrupted{region.Errorf(region.ErrUnavailable, "%s", message), cause, last}
}

// MayHaveWritten reports whether an attempt at a write that ended so may have been carried out.
func MayHaveWritten(err error) bool {
	return err != nil && (errors.Is(err, region.ErrUnknownOutcome) || rpc.KindName(err) == "failed" && !errors.Is(err, rpc.ErrClosed))
}

// UnknownOutcome is what err becomes for a write that an earlier attempt may have applied.
func UnknownOutcome(err error) error {
	unknown := region.Errorf(region.ErrUnknownOutcome, "%v; the write may or may not have been applied", err)
	if e, ok := errors.AsType[interrupted](err); ok {
		e.error = unknown
		return e
	}
	return unknown
}

// half returns a context that leaves half of ctx's time for a second call.
func half(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)/2)
	}
	return context.WithCancel(ctx)
}
