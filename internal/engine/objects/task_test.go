package objects

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/object"
)

// ages keeps the last age that was reported as pending.
type ages struct {
	unobserved
	last atomic.Int64
}

func (a *ages) Pending(_ string, pending time.Duration) { a.last.Store(int64(pending)) }

func TestATaskThatRunsOrWaitsForRoomHasAnAge(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		hung := make(chan struct{})
		b.onTask = func() { <-hung }
		b.onDo = func(_ context.Context, o *object.Object, _ string) error {
			chore.Start(o, struct{}{})
			return nil
		}
		wantAfter := func(d, least, most time.Duration) {
			t.Helper()
			time.Sleep(d - time.Minute)
			b.ages.last.Store(0)
			time.Sleep(time.Minute)
			if got := time.Duration(b.ages.last.Load()); got < least || got > most {
				t.Errorf("the age is %v; want %v to %v", got, least, most)
			}
		}
		b.expect(b.call("a", "x"), "x")
		wantAfter(10*time.Minute, 9*time.Minute, 10*time.Minute)
		wantAfter(2*time.Hour, time.Hour, 3*time.Hour) // The run has been abandoned, and leaves no room for the next.
		close(hung)
		synctest.Wait()
		wantAfter(2*time.Minute, 0, 0)
	})
}
