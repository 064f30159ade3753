package objecttest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/object/objecttest"
	"github.com/rootmeta/rootmeta/region"
)

type none = struct{}

var (
	begin = object.NewMethod[none, none]("t", "begin")
	note  = object.NewMethod[string, none]("t", "note")
	notes = object.NewQuery[none, []string]("t", "notes")
	work  = object.NewTask[none, string]("t", "work")
	done  = object.NewMethod[object.Result[none, string], none]("t", "done")
)

func keep(_ context.Context, o *object.Object, text string) (none, error) {
	kept := object.Value[[]string](o, "notes")
	kept.Set(append(kept.Get(), text))
	return none{}, nil
}

// start returns a fake in which first is the method begin, and calls that on some objects.
func start(t testing.TB, first func(context.Context, *object.Object), keys string, more ...object.Handler) *objecttest.Fake {
	fake := objecttest.New(t, append(more,
		begin.Handle(func(ctx context.Context, o *object.Object, _ none) (none, error) {
			first(ctx, o)
			return none{}, nil
		}),
		notes.Handle(func(_ context.Context, o *object.Object, _ none) ([]string, error) {
			return object.Value[[]string](o, "notes").Get(), nil
		}))...)
	for key := range strings.FieldsSeq(keys) {
		if _, err := begin.Call(t.Context(), fake.Client(), key, none{}); err != nil {
			t.Fatal(err)
		}
	}
	return fake
}

func expectNotes(t *testing.T, fake *objecttest.Fake, key string, want ...string) {
	t.Helper()
	if got, err := notes.Call(t.Context(), fake.Client(), key, none{}); err != nil || !slices.Equal(got, want) {
		t.Fatalf("%s has %q, %v; want %q", key, got, err, want)
	}
}

func TestMessagesAndTimersWaitForTheirTime(t *testing.T) {
	fake := start(t, func(_ context.Context, o *object.Object) {
		note.Send(o, "b", "later", object.After(72*time.Hour))
		note.Send(o, "b", "never", object.After(time.Hour), object.Named("n"))
		note.Send(o, "a", "own", object.After(time.Hour))
		note.Send(o, "b", "now")
		o.Cancel("n")
	}, "a", note.Handle(keep))
	expectNotes(t, fake, "b")
	fake.Advance(0)
	expectNotes(t, fake, "b", "now")
	fake.Advance(72*time.Hour - time.Microsecond)
	expectNotes(t, fake, "a", "own")
	want := objecttest.Message{
		FromTable: "t", FromKey: "a", Table: "t", Key: "b", Method: "note", Argument: `"later"`, Due: fake.Now().Add(time.Microsecond),
	}
	if got := fake.Pending(); len(got) != 1 || got[0] != want {
		t.Fatalf("pending: %+v", got)
	}
	fake.Advance(time.Microsecond)
	expectNotes(t, fake, "b", "now", "later")
}

func TestAStepReachesWhatWasSetForItsEndToTheNanosecond(t *testing.T) {
	for _, c := range []struct{ first, d time.Duration }{{0, time.Hour}, {0, time.Second / 3}, {time.Nanosecond, time.Hour}} {
		ran := 0
		fake := start(t, func(_ context.Context, o *object.Object) {
			note.Send(o, "a", "own", object.After(c.d))
			note.Send(o, "b", "other", object.After(c.d))
			work.Start(o, none{}, object.After(c.d))
			o.SetAlarm(o.Now().Add(c.d))
		}, "",
			note.Handle(func(context.Context, *object.Object, string) (none, error) { ran++; return none{}, nil }),
			work.Handle(func(context.Context, object.Run, none) (string, error) { ran++; return "", nil }),
			object.OnAlarm("t", func(context.Context, *object.Object) error { ran++; return nil }))
		fake.Advance(c.first)
		if _, err := begin.Call(t.Context(), fake.Client(), "a", none{}); err != nil {
			t.Fatal(err)
		}
		if fake.Advance(c.d - time.Nanosecond); ran != 0 {
			t.Errorf("%v: %d ran early", c, ran)
		}
		if fake.Advance(time.Nanosecond); ran != 4 {
			t.Errorf("%v: %d of 4 ran", c, ran)
		}
	}
}

func TestFaultsKeepEachPairsOrderAndFollowTheSeed(t *testing.T) {
	const each = 600 // more than two deliveries
	run := func(seed uint64) (order string, runs int) {
		var taken []string
		fake := start(t, func(_ context.Context, o *object.Object) {
			for i := range each {
				note.Send(o, "z", fmt.Sprint(o.Key(), i))
			}
		}, "a b c", note.Handle(func(_ context.Context, o *object.Object, text string) (none, error) {
			next := object.Value[int](o, text[:1])
			if text != fmt.Sprint(text[:1], next.Get()) {
				t.Errorf("seed %d: got %s in place of %d", seed, text, next.Get())
			}
			next.Set(next.Get() + 1)
			taken = append(taken, text)
			return none{}, nil
		}))
		fake.Disrupt(seed)
		fake.Advance(30 * time.Second)
		if got := len(slices.Compact(slices.Sorted(slices.Values(taken)))); got != 3*each || len(fake.Pending()) > 0 {
			t.Fatalf("seed %d: %d were taken, and %d are pending", seed, got, len(fake.Pending()))
		}
		return strings.Join(taken, " "), len(taken)
	}
	orders, repeated := map[string]bool{}, false
	for seed := range uint64(4) {
		order, runs := run(seed)
		if again, _ := run(seed); again != order {
			t.Errorf("seed %d ran in two orders", seed)
		}
		orders[order], repeated = true, repeated || runs > 3*each
	}
	if len(orders) < 3 || !repeated {
		t.Errorf("there were %d orders; a method ran twice: %v", len(orders), repeated)
	}
}

func TestTheOrderOfTimersDoesNotDependOnTheRealClock(t *testing.T) {
	for _, took := range []time.Duration{0, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			fake := start(t, func(_ context.Context, o *object.Object) {
				note.Send(o, "a", "first", object.After(time.Hour))
				note.Send(o, "a", "last", object.After(time.Hour))
			}, "a", note.Handle(func(ctx context.Context, o *object.Object, text string) (none, error) {
				if text == "first" {
					note.Send(o, "a", "overdue", object.After(-time.Minute))
					time.Sleep(took)
				}
				return keep(ctx, o, text)
			}))
			fake.Advance(time.Hour)
			expectNotes(t, fake, "a", "first", "overdue", "last")
		})
	}
}

func TestAFailureIsKeptOrTriedAgain(t *testing.T) {
	busy := true
	fake := start(t, func(_ context.Context, o *object.Object) {
		note.Send(o, "b", "bad")
		note.Send(o, "b", "busy")
		note.Send(o, "b", "good")
		object.NewMethod[none, none]("elsewhere", "m").Send(o, "k", none{})
	}, "a", note.Handle(func(ctx context.Context, o *object.Object, text string) (none, error) {
		switch {
		case text == "bad":
			return none{}, errors.New("no")
		case text == "busy" && busy:
			return none{}, region.ErrUnavailable
		}
		return keep(ctx, o, text)
	}))
	fake.Advance(time.Minute)
	expectNotes(t, fake, "b")
	if got := fake.Failed(); len(got) != 1 || got[0].FromKey != "a" || got[0].Key != "b" || got[0].Error != "no" {
		t.Errorf("failed: %+v", got)
	}
	busy = false
	fake.Advance(time.Minute)
	expectNotes(t, fake, "b", "busy", "good")
	if got := fake.Pending(); len(got) != 1 || !strings.Contains(got[0].Error, "table elsewhere") {
		t.Errorf("pending: %+v", got)
	}
}

func TestATaskIsTriedOnTheFakeClockAndItsResultTakenOnce(t *testing.T) {
	var fake *objecttest.Fake
	ids, successes := map[string]string{}, 0
	fake = start(t, func(_ context.Context, o *object.Object) { work.Start(o, none{}, object.Then(done)) }, "a b c d e f",
		note.Handle(keep),
		work.Handle(func(ctx context.Context, run object.Run, _ none) (string, error) {
			ids[run.ID] = run.Key
			if fake.Now().Minute() < 10 {
				return "", errors.New("not yet")
			}
			successes++
			_, err := note.Call(ctx, object.Client(ctx), run.Key, "called", object.IdempotencyKey(run.ID))
			return "worked", err
		}),
		done.Handle(func(ctx context.Context, o *object.Object, r object.Result[none, string]) (none, error) {
			return keep(ctx, o, r.Reply)
		}))
	fake.Disrupt(1)
	fake.Advance(9 * time.Minute)
	if got := fake.Pending(); len(got) != 6 || got[0].Error != "not yet" || got[0].Failures < 18 {
		t.Fatalf("pending: %+v", got)
	}
	fake.Advance(2 * time.Minute)
	for _, key := range ids {
		expectNotes(t, fake, key, "called", "worked")
	}
	if len(ids) != 6 || successes <= 6 {
		t.Errorf("%d ids, and %d runs that succeeded", len(ids), successes)
	}
}

func TestAMethodMayQueryAnotherObjectButNotWriteToIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fake *objecttest.Fake
		fake = start(t, func(ctx context.Context, o *object.Object) {
			began := time.Now()
			if got, err := notes.Call(ctx, object.Client(ctx), "b", none{}); err != nil || len(got) != 1 {
				t.Errorf("a query: %v, %v", got, err)
			}
			for _, err := range notes.CallRange(ctx, fake.Client(), region.Prefix("b"), none{}) {
				if err != nil {
					t.Errorf("a range: %v", err)
				}
			}
			if _, err := note.Call(ctx, fake.Client(), "b", "x"); err == nil || !strings.Contains(err.Error(), "Send") {
				t.Errorf("a write: %v", err)
			}
			if _, err := notes.Call(ctx, fake.Client(), o.Key(), none{}); err == nil || !strings.Contains(err.Error(), "waiting") {
				t.Errorf("a query of itself: %v", err)
			}
			if took := time.Since(began); took > 0 {
				t.Errorf("those took %v", took)
			}
			if _, err := notes.Call(t.Context(), fake.Client(), "b", none{}); err != nil {
				t.Errorf("a query with another context: %v", err)
			}
		}, "", note.Handle(keep), object.NewMethod[none, none]("t", "relay").Handle(func(_ context.Context, o *object.Object, _ none) (none, error) {
			begin.Send(o, "c", none{})
			return none{}, nil
		}))
		_, noted := note.Call(t.Context(), fake.Client(), "b", "x")
		_, begun := begin.Call(t.Context(), fake.Client(), "a", none{})
		_, relayed := object.NewMethod[none, none]("t", "relay").Call(t.Context(), fake.Client(), "a", none{})
		fake.Advance(0)
		if err := errors.Join(noted, begun, relayed); err != nil || len(fake.Pending()) > 0 {
			t.Fatal(err, fake.Pending())
		}
	})
}

func TestAMethodSeesNoValuesOfItsCallersContext(t *testing.T) {
	type tenantKey struct{}
	fake := start(t, func(ctx context.Context, _ *object.Object) {
		if tenant := ctx.Value(tenantKey{}); tenant != nil {
			t.Errorf("the method sees %v, which no server would be sent", tenant)
		}
	}, "")
	if _, err := begin.Call(context.WithValue(t.Context(), tenantKey{}, "acme"), fake.Client(), "a", none{}); err != nil {
		t.Fatal(err)
	}
}

func TestAnIdempotencyKeyThatIsUsedAgainAfterItsDayRemembersAnError(t *testing.T) {
	var refusal error
	fake := start(t, nil, "", note.Handle(func(context.Context, *object.Object, string) (none, error) { return none{}, refusal }))
	call := func(want error) {
		t.Helper()
		if _, err := note.Call(t.Context(), fake.Client(), "a", "", object.IdempotencyKey("k")); !errors.Is(err, want) {
			t.Fatalf("got %v; want %v", err, want)
		}
	}
	call(nil)
	fake.Advance(48 * time.Hour)
	refusal = region.ErrConflict
	call(region.ErrConflict)
	refusal = nil
	call(region.ErrConflict)
}

// A doomed test keeps its failure.
type doomed struct {
	testing.TB
	failure string
}

func (d *doomed) Fatalf(format string, args ...any) {
	d.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestAnEndlessCycleFailsTheTest(t *testing.T) {
	d, ended := &doomed{TB: t}, make(chan none)
	fake := start(d, func(_ context.Context, o *object.Object) { begin.Send(o, "a", none{}) }, "a")
	go func() {
		defer close(ended)
		fake.Advance(0)
	}()
	<-ended
	if !strings.Contains(d.failure, "endless cycle") || !strings.Contains(d.failure, "begin of a in t") {
		t.Errorf("the failure is %q", d.failure)
	}
}

func TestTimersCostInProportionToTheirNumber(t *testing.T) {
	cost := func(timers int) float64 {
		return testing.AllocsPerRun(1, func() {
			fired := 0
			fake := start(t, func(_ context.Context, o *object.Object) {
				for i := range timers {
					note.Send(o, string("ab"[i%2]), "", object.After(time.Duration(i)*time.Minute))
				}
			}, "a", note.Handle(func(context.Context, *object.Object, string) (none, error) {
				fired++
				return none{}, nil
			}))
			if fake.Advance(time.Duration(timers) * time.Minute); fired != timers {
				t.Errorf("%d of %d have fired", fired, timers)
			}
		})
	}
	if few, many := cost(500), cost(5000); many > 12*few {
		t.Errorf("%v allocations, and %v for ten times as many", few, many)
	}
}
