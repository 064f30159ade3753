package metrics

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	objectmethod "github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
)

func TestAMeterCountsTheLastMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		add := object.NewMethod[int, int]("counter", "add").Handle(func(context.Context, *object.Object, int) (int, error) { return 0, nil })
		handlers, err := objectmethod.NewSet([]object.Handler{add})
		if err != nil {
			t.Fatal(err)
		}
		m := NewMeter(handlers)
		expect := func(span time.Duration, runs, errors int64, took, longest time.Duration) {
			t.Helper()
			want := &wire.MethodLoad{
				Table: "counter", Method: "add", SpanNanos: int64(span),
				Runs: runs, Errors: errors, Nanos: int64(took), LongestNanos: int64(longest),
			}
			if got := m.Methods(); len(got) != 1 || !proto.Equal(got[0], want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
		expect(time.Second, 0, 0, 0, 0)

		m.Ran("counter", "add", "own", time.Second)
		m.Ran("counter", "unknown", "ok", time.Second)
		time.Sleep(30 * time.Second)
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() { m.Ran("counter", "add", "ok", time.Millisecond) })
		}
		callers.Wait()
		expect(30*time.Second, 101, 1, 1100*time.Millisecond, time.Second)

		time.Sleep(32 * time.Second)
		m.Ran("counter", "add", "ok", 2*time.Millisecond) // It takes the slot of the first run.
		expect(57*time.Second, 101, 0, 102*time.Millisecond, 2*time.Millisecond)

		time.Sleep(time.Hour)
		expect(57*time.Second, 0, 0, 0, 0)
	})
}
