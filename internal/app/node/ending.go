package node

import (
	"context"
	"errors"
)

// An ending is the first reason why something stopped working.
type ending struct {
	over context.Context
	end  context.CancelCauseFunc // with nil for an orderly stop
}

func newEnding() ending {
	over, end := context.WithCancelCause(context.Background())
	return ending{over, end}
}

// Done closes after a fatal error, or a shutdown. After a fatal error, still call Shutdown.
func (e ending) Done() <-chan struct{} { return e.over.Done() }

// Err returns the fatal error, if there was one.
func (e ending) Err() error {
	if err := context.Cause(e.over); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// until returns a context that also ends with e.
func (e ending) until(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(e.over, cancel)
	return ctx, func() {
		detach()
		cancel()
	}
}
