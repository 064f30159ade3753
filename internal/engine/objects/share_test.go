package objects

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// callOther opens a region of another table, and calls an object there.
func (b *bench) callOther(key string) string {
	route := region.Route{Region: region.Region{Table: "u", UID: objectrow.UIDPrefix + "u", ID: 1}, StartCode: 1, Epoch: 1000}
	storetest.Must(b.t, b.owner.Open(b.t.Context(), route))
	request := b.request(key, "")
	request.Target = rpc.Target(route, key)
	return b.send(b.t.Context(), request)
}

func TestAlarmsThatHangHoldUpNoOthers(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		start := time.Now()
		// The other table's is due while this one has no room left, and its own once all the others have failed.
		due := map[string]time.Duration{"other": time.Minute + time.Second, "own": 2 * time.Minute}
		b.onDo = func(_ context.Context, o *object.Object, _ string) error {
			o.SetAlarm(start.Add(max(due[o.Key()], time.Minute)))
			return nil
		}
		var punctual atomic.Int32
		b.onAlarm = func(ctx context.Context, o *object.Object) error {
			if strings.HasPrefix(o.Key(), "down") {
				<-ctx.Done()
			} else if o.Now().Equal(start.Add(due[o.Key()])) {
				punctual.Add(1)
			}
			return ctx.Err()
		}
		for i := range maxFiring + 10 {
			b.call("down"+strconv.Itoa(i), "")
		}
		b.call("own", "")
		b.callOther("other")
		if time.Sleep(2*time.Minute + time.Second); punctual.Load() != 2 || b.server.Unfit() != nil {
			t.Errorf("%d of 2 alarms were on time; the server says %v", punctual.Load(), b.server.Unfit())
		}
	})
}

func TestMethodsThatNeverReturnStopOnlyTheirTableAndMakeTheServerUnfit(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		release := make(chan struct{})
		b.onDo = func(_ context.Context, _ *object.Object, argument string) error {
			if argument == "stuck" {
				<-release
			}
			return nil
		}
		var calls sync.WaitGroup
		for i := range maxStuck {
			calls.Go(func() { b.call(strconv.Itoa(i), "stuck") })
		}
		calls.Wait()
		time.Sleep(2 * stuckAfter)
		b.expect(b.call("k", "a"), "unavailable: too many methods.*")
		b.expect(b.callOther("k"), "")
		storetest.Is(t, b.server.Unfit(), region.ErrUnavailable, "every method of t")
		close(release)
		synctest.Wait()
		storetest.Must(t, b.server.Unfit())
		b.expect(b.call("k", "a"), "a")
	})
}

func TestAMethodThatWaitsIsNoLoad(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		b.onDo = func(context.Context, *object.Object, string) error {
			time.Sleep(5 * time.Second)
			return nil
		}
		for range 10 {
			b.call("k", "")
		}
		if units := b.server.Charged(b.route); units > 500 {
			t.Errorf("50 s of waiting count as %.0f requests", units)
		}
	})
}

func TestADeadlockOfAFewObjectsMakesTheServerUnfitOnlyWhileNoMethodReturns(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		release := make(chan struct{})
		defer close(release)
		b.onDo = func(context.Context, *object.Object, string) error {
			<-release
			return nil
		}
		for i := range maxRefusing {
			storetest.Must(t, b.server.Unfit())
			for range maxAbandonedOfAnObject + 1 {
				b.call(strconv.Itoa(i), "")
			}
		}
		storetest.Is(t, b.server.Unfit(), region.ErrUnavailable, "every method of t")
		b.expect(b.peek("k"), "")
		storetest.Must(t, b.server.Unfit())
	})
}

func TestAnObjectWhoseAlarmFailsHasOneRetryAtATime(t *testing.T) {
	for most, stuck := range map[int32]bool{1: true, 25: false} {
		simulate(t, func(t *testing.T, b *bench) {
			release := make(chan struct{})
			defer close(release)
			b.onDo = func(_ context.Context, o *object.Object, _ string) error {
				o.SetAlarm(o.Now())
				return nil
			}
			var runs atomic.Int32
			b.onAlarm = func(context.Context, *object.Object) error {
				if runs.Add(1); stuck {
					<-release
				}
				return errors.New("a bug")
			}
			for range 100 {
				b.call("k", "")
				time.Sleep(time.Millisecond)
			}
			if !stuck {
				runs.Store(0)
			}
			if time.Sleep(5 * time.Minute); runs.Load() == 0 || runs.Load() > most {
				t.Errorf("the handler has run %d times, want at most %d", runs.Load(), most)
			}
		})
	}
}
