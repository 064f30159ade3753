package lazy

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWaitEndsWhenAStandardContextWould(t *testing.T) {
	for _, after := range []time.Duration{time.Millisecond, 10 * brief} {
		for name, c := range map[string]struct {
			begin func() context.Context
			want  error
		}{
			"its deadline": {func() context.Context { return WithTimeout(context.Background(), after) }, context.DeadlineExceeded},
			"a lazy parent's": {func() context.Context {
				return WithCancel(WithTimeout(WithTimeout(context.Background(), after), time.Hour), nil)
			}, context.DeadlineExceeded},
			"a standard parent's end": {func() context.Context {
				parent, cancel := context.WithCancel(context.Background())
				time.AfterFunc(after, cancel)
				return WithTimeout(parent, time.Hour)
			}, context.Canceled},
		} {
			synctest.Test(t, func(t *testing.T) {
				ctx, began := c.begin(), time.Now()
				if early := ctx.Err(); early != nil || Await(ctx, nil) || time.Since(began) != after || !errors.Is(ctx.Err(), c.want) {
					t.Errorf("%s at %v: it ended after %v with %v; at first it said %v", name, after, time.Since(began), ctx.Err(), early)
				}
			})
		}
	}
}

func TestOnlyALongWaitMakesTheContext(t *testing.T) {
	for took, want := range map[time.Duration]bool{brief / 2: false, 2 * brief: true} {
		synctest.Test(t, func(t *testing.T) {
			made, done := false, make(chan struct{})
			ctx := WithCancel(t.Context(), func(context.Context, context.CancelFunc) { made = true })
			time.AfterFunc(took, func() { close(done) })
			if !Await(ctx, done) {
				t.Error("the wait has failed")
			}
			ctx.Release()
			if <-ctx.Done(); made != want || !errors.Is(ctx.Err(), context.Canceled) {
				t.Errorf("after %v: made is %v, and the error %v", took, made, ctx.Err())
			}
		})
	}
}

func TestAContextThatNobodyWaitsOnStillEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("the cause")
		parent, cancel := context.WithCancelCause(t.Context())
		timed, child := WithTimeout(t.Context(), time.Second), WithCancel(parent, nil)
		deadline, _ := WithTimeout(timed, time.Hour).Deadline()
		cancel(cause)
		time.Sleep(time.Second)
		if !errors.Is(timed.Err(), context.DeadlineExceeded) || !errors.Is(context.Cause(child), cause) || !deadline.Equal(time.Now()) {
			t.Errorf("got %v, %v and %v", timed.Err(), context.Cause(child), deadline)
		}
	})
}
