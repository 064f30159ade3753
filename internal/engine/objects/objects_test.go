package objects

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/host/hosttest"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/engine/wakeup"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

var (
	// do runs whatever the test has set.
	do   = object.NewMethod[string, string]("t", "do")
	peek = object.NewQuery[struct{}, string]("t", "peek")
	// chore runs onTask, one at a time.
	chore = object.Task[struct{}, struct{}]{Table: "t", Name: "chore", Timeout: time.Hour, Limit: 1}
)

// A bench is one server with one region, on a store whose journal a test can hold up or fail.
type bench struct {
	t       *testing.T
	files   *store.Memory
	server  *Server
	owner   *hosttest.Owner
	route   region.Route
	writes  atomic.Int64
	onWrite atomic.Pointer[func() error]
	// onDo runs in the method, once it has appended its argument to the object's text.
	onDo    func(ctx context.Context, o *object.Object, argument string) error
	onAlarm func(ctx context.Context, o *object.Object) error
	onPeek  func() // runs in the query, before it reads
	onTask  func()
	log     logText
	ages    ages
	// start starts a server on the store, whose every call fails while the process counts as ended.
	start func()
	ended atomic.Bool
}

type logText struct {
	sync.Mutex
	strings.Builder
}

func (l *logText) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.Builder.Write(line)
}

func simulate(t *testing.T, test func(*testing.T, *bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, files: store.NewMemory(), route: region.Route{Region: region.Region{Table: "t", UID: objectrow.UIDPrefix + "t", ID: 1}, StartCode: 1}}
		files := store.WithoutAppend(b.files.View(func(c store.Call) error {
			if b.ended.Load() {
				return errors.New("the process has ended")
			}
			if c.Op != "create" || c.Done || !strings.Contains(c.Name, "/journal.") {
				return nil
			}
			if b.writes.Add(1); b.onWrite.Load() != nil {
				return (*b.onWrite.Load())()
			}
			return nil
		}))
		text := func(o *object.Object) object.Entry[string] { return object.Value[string](o, "text") }
		handlers, err := method.NewSet([]object.Handler{
			do.Handle(func(ctx context.Context, o *object.Object, argument string) (_ string, err error) {
				if text(o).Set(text(o).Get() + argument); b.onDo != nil {
					err = b.onDo(ctx, o, argument)
				}
				return text(o).Get(), err
			}),
			peek.Handle(func(_ context.Context, o *object.Object, _ struct{}) (string, error) {
				if b.onPeek != nil {
					b.onPeek()
				}
				return o.Caller().User + text(o).Get(), nil
			}),
			chore.Handle(func(context.Context, object.Run, struct{}) (struct{}, error) {
				b.onTask()
				return struct{}{}, nil
			}),
			object.OnAlarm("t", func(ctx context.Context, o *object.Object) error { return b.onAlarm(ctx, o) }),
			object.NewMethod[string, string]("u", "do").Handle(func(ctx context.Context, o *object.Object, argument string) (string, error) {
				return "", b.onDo(ctx, o, argument)
			}),
			object.OnAlarm("u", func(ctx context.Context, o *object.Object) error { return b.onAlarm(ctx, o) }),
		})
		storetest.Must(t, err)
		b.start = func() {
			b.owner = &hosttest.Owner{}
			stored, err := rowstore.Open(host.Config{Store: files, Owner: b.owner})
			storetest.Must(t, err)
			b.server = New(Config{Store: files, Rows: stored, Handlers: handlers, Observer: &b.ages, Log: slog.New(slog.NewTextHandler(&b.log, nil))})
			b.owner.Handler = b.server
			b.open()
		}
		b.start()
		defer func() { storetest.Must(t, b.server.Stop()) }()
		test(t, b)
	})
}

func (b *bench) open() {
	b.route.Epoch++
	storetest.Must(b.t, b.owner.Open(b.t.Context(), b.route))
}

func (b *bench) reopen() {
	storetest.Must(b.t, b.owner.Close(b.t.Context(), b.route, member.Moving))
	b.open()
}

func (b *bench) tapWrites(hook func() error) { b.onWrite.Store(&hook) }

func (b *bench) request(key, argument string) *wire.CallRequest {
	return &wire.CallRequest{Target: rpc.Target(b.route, key), Method: "do", Argument: []byte(strconv.Quote(argument)), RequestId: rpc.NewRequestID()}
}

// send makes one attempt, and returns the reply or else the kind and the text of the error.
func (b *bench) send(ctx context.Context, request *wire.CallRequest) string {
	response, err := b.server.ObjectsService().Call(ctx, request)
	reply, refusal := method.Result(response)
	if err = cmp.Or(err, refusal); err != nil {
		return rpc.KindName(err) + ": " + err.Error()
	}
	return strings.Trim(string(reply), `"`)
}

func (b *bench) call(key, argument string) string {
	return b.send(b.t.Context(), b.request(key, argument))
}

func (b *bench) peek(key string) string {
	return b.send(b.t.Context(), &wire.CallRequest{Target: rpc.Target(b.route, key), Method: "peek", ReadOnly: true})
}

// later starts a call, and returns once that can get no further without the clock.
func later(call func() string) <-chan string {
	result := make(chan string, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func (b *bench) expect(got, pattern string) {
	b.t.Helper()
	if !regexp.MustCompile("^(" + pattern + ")$").MatchString(got) {
		b.t.Fatalf("got %q, want %q", got, pattern)
	}
}

func slowly(err error) func() error {
	return func() error {
		time.Sleep(time.Second)
		return err
	}
}

func TestCallsOnOneObjectTakeTurnsAndShareWrites(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		b.call("k", "")
		b.tapWrites(slowly(nil))
		before := b.writes.Load()
		var results []<-chan string
		for range 64 {
			results = append(results, later(func() string { return b.call("k", "x") }))
		}
		for i, result := range results {
			b.expect(<-result, strings.Repeat("x", i+1))
		}
		if n := b.writes.Load() - before; n != 2 {
			t.Errorf("64 calls took %d writes, want 2", n)
		}
	})
}

func TestACallThatSawAFailedWriteCommitsNothing(t *testing.T) {
	simulate(t, func(_ *testing.T, b *bench) {
		b.call("k", "a")
		b.onDo = func(_ context.Context, _ *object.Object, argument string) error {
			if argument == "slow" { // It ends after the region has recovered.
				time.Sleep(3 * time.Second)
			}
			return nil
		}
		b.tapWrites(slowly(errors.New("no room")))
		failed, queued, slow := later(func() string { return b.call("k", "lost") }), later(func() string { return b.call("k", "queued") }), later(func() string { return b.call("k", "slow") })
		b.expect(<-failed, "unknown_outcome: .*")
		b.onWrite.Store(nil)
		b.expect(<-queued, "unavailable: .*")
		b.expect(b.call("other", "b"), "b")
		b.expect(<-slow, "unavailable: .*")
		b.expect(b.call("k", "c"), "ac")
	})
}

func TestARetryFindsACallThatIsNotYetDurable(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		b.call("k", "")
		b.tapWrites(slowly(nil))
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		request := b.request("k", "x")
		b.expect(b.send(impatient, request), "unknown_outcome: .*")
		b.expect(b.send(t.Context(), request), "x")
		b.reopen()
		request.Target = rpc.Target(b.route, "k")
		b.expect(b.send(t.Context(), request), "x")
		b.expect(b.peek("k"), "x")
	})
}

func TestAReadWaitsForWhatItSawAndNeedsTheLease(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		if b.expect(b.peek("k"), ""); b.writes.Load() > 0 {
			t.Fatal("a read has written")
		}
		b.call("k", "a")
		b.tapWrites(slowly(errors.New("no room")))
		write := later(func() string { return b.call("k", "lost") })
		b.expect(b.peek("k"), "unavailable: .*")
		<-write
		b.onWrite.Store(nil)
		b.expect(b.peek("k"), "a")
		b.owner.Lapsed.Store(true)
		b.expect(b.peek("k"), "unavailable: .*lease.*")
	})
}

func TestAFailureChangesNothingAndIsRememberedForARetry(t *testing.T) {
	for want, failure := range map[string]func(*object.Object) error{
		"conflict: mine":                           func(*object.Object) error { return region.Errorf(region.ErrConflict, "mine") },
		`failed: .*panicked; .* id \w+`:            func(*object.Object) error { panic("oops") },
		"failed: .*panicked.*":                     func(*object.Object) error { runtime.Goexit(); return nil },
		"failed: .*changed nothing: it panicked.*": func(*object.Object) error { return (*object.Error)(nil) },
		"invalid: .*within the limit of 10s":       func(*object.Object) error { time.Sleep(11 * time.Second); return nil },
		"invalid: .*the limit is 1000000":          func(o *object.Object) error { o.Set("k", make([]byte, 1_000_001)); return nil },
	} {
		simulate(t, func(t *testing.T, b *bench) {
			b.call("k", "a")
			b.onDo = func(_ context.Context, o *object.Object, _ string) error { return failure(o) }
			request := b.request("k", "x")
			b.expect(b.send(t.Context(), request), want)
			time.Sleep(2 * time.Second)
			synctest.Wait()
			b.onDo = nil
			b.expect(b.send(t.Context(), request), want)
			b.expect(b.call("k", "b"), "ab")
		})
	}
}

func TestAStuckMethodHoldsUpOnlyItsOwnObject(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		release := make(chan struct{})
		b.onDo = func(_ context.Context, o *object.Object, argument string) error {
			if argument == "stuck" {
				<-release
				object.Value[string](o, "text").Set("from the dead")
			}
			return nil
		}
		began, stuck := time.Now(), later(func() string { return b.call("k", "stuck") })
		b.expect(b.call("other", "a"), "a")
		b.reopen()
		if b.expect(<-stuck, "unavailable: .*closing"); time.Since(began) > 0 {
			t.Errorf("another call and a close waited for %v", time.Since(began))
		}
		for range maxAbandonedOfAnObject {
			b.expect(b.call("k", "stuck"), "invalid: .*10s")
		}
		b.expect(b.call("k", "a"), "unavailable: too many methods.*")
		b.expect(b.call("other", "b"), "ab")
		close(release)
		synctest.Wait()
		b.expect(b.call("k", "a"), "a")
	})
}

func (b *bench) flags() int {
	flags, err := wakeup.Of(b.t.Context(), b.files, b.route.Region)
	storetest.Must(b.t, err)
	return len(flags)
}

func TestAnIdempotencyKeyLastsADayAndThenLeavesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		keyed := func(argument string) string {
			request := b.request("k", argument)
			request.IdempotencyKey = []byte("once")
			return b.send(t.Context(), request)
		}
		b.expect(keyed("a"), "a")
		b.expect(keyed("b"), "invalid: .*already used.*")
		time.Sleep(method.Remembered)
		b.reopen()
		b.expect(keyed("a"), "a")
		time.Sleep(time.Hour + time.Minute)
		if size, err := b.server.Measure(t.Context(), b.route); size.Rows != 1 || err != nil || b.flags() > 0 {
			t.Errorf("%d rows and %d flags are left: %v", size.Rows, b.flags(), err)
		}
		b.expect(keyed("a"), "aa")
	})
}

func TestMoreAlarmsThanFitInMemoryAllFireOnceThoughSomeFailAtFirst(t *testing.T) {
	const objects = maxTimers + 500
	simulate(t, func(t *testing.T, b *bench) {
		due := func(key string) time.Time {
			n, _ := strconv.Atoi(key)
			return time.Date(2000, 1, 1, 0, 10, n%7, 0, time.UTC)
		}
		b.onDo = func(_ context.Context, o *object.Object, _ string) error {
			o.SetAlarm(due(o.Key()))
			return nil
		}
		var rung atomic.Int64
		b.onAlarm = func(_ context.Context, o *object.Object) error {
			late := o.Now().Sub(due(o.Key()))
			if failing := strings.HasSuffix(o.Key(), "99"); failing && late < 3*time.Minute {
				return errors.New("not yet")
			} else if late < 0 || !failing && late > time.Second || late > 4*time.Minute {
				t.Errorf("the alarm of %s is %v late", o.Key(), late)
			}
			rung.Add(1)
			return nil
		}
		for i := range objects {
			b.call(strconv.Itoa(i), "")
		}
		if time.Sleep(20 * time.Minute); rung.Load() != objects || b.flags() > 0 {
			t.Errorf("%d of %d alarms rang, and %d flags are left", rung.Load(), objects, b.flags())
		}
	})
}
