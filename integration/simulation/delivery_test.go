package simulation

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// A post is two groups of two servers each, which have the tables "here" and "there".
type post struct {
	*scene
	// deed is what the next call of act does, onNote runs in each note, and onErrand is the task.
	deed     atomic.Pointer[func(context.Context, *object.Object) error]
	onNote   atomic.Pointer[func(o *object.Object, text string) error]
	onErrand atomic.Pointer[func(context.Context, object.Run, string) (string, error)]

	act, note, noteThere object.Method[string, string]
	heard                object.Method[object.Result[string, string], string]
	errand               object.Task[string, string]
}

func notesOf(table string) object.Method[struct{}, string] {
	return object.NewQuery[struct{}, string](table, "notes")
}

func takeNote(o *object.Object, text string) string {
	notes := object.Value[string](o, "notes")
	notes.Set(notes.Get() + text)
	return notes.Get()
}

func (p *post) handlers(table string) []object.Handler {
	return []object.Handler{
		object.NewMethod[string, string](table, "note").Handle(func(_ context.Context, o *object.Object, text string) (_ string, err error) {
			if on := p.onNote.Load(); on != nil {
				err = (*on)(o, text)
			}
			return takeNote(o, text), err
		}),
		notesOf(table).Handle(func(_ context.Context, o *object.Object, _ struct{}) (string, error) {
			return object.Value[string](o, "notes").Get(), nil
		}),
	}
}

func stagePost(t *testing.T, test func(*post)) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		p := &post{
			scene: s, act: object.NewMethod[string, string]("here", "act"),
			note: object.NewMethod[string, string]("here", "note"), noteThere: object.NewMethod[string, string]("there", "note"),
			heard:  object.NewMethod[object.Result[string, string], string]("here", "heard"),
			errand: object.Task[string, string]{Table: "here", Name: "errand", Timeout: 2 * time.Minute, Limit: 2},
		}
		here := append(p.handlers("here"),
			p.act.Handle(func(ctx context.Context, o *object.Object, _ string) (string, error) {
				return "", (*p.deed.Load())(ctx, o)
			}),
			p.heard.Handle(func(_ context.Context, o *object.Object, r object.Result[string, string]) (string, error) {
				return takeNote(o, fmt.Sprintf("[%s %s %s %v]", r.Key, r.Argument, r.Reply, errors.Is(r.Err, errDeclined))), nil
			}),
			p.errand.Handle(func(ctx context.Context, run object.Run, text string) (string, error) {
				return (*p.onErrand.Load())(ctx, run, text)
			}),
			object.OnAlarm("here", func(_ context.Context, o *object.Object) error {
				p.note.Send(o, o.Key(), "!")
				return nil
			}))
		for _, n := range []string{"1", "2"} {
			s.runProgram(s.client, "here:"+n, here...)
			s.runProgram(s.client, "there:"+n, p.handlers("there")...)
		}
		test(p)
	})
}

var errDeclined = &object.Error{Code: "declined"}

// try calls object a of table here.
func (p *post) try(deed func(context.Context, *object.Object) error) error {
	p.deed.Store(&deed)
	_, err := p.act.Call(p.ctx, p.client, "a", "")
	return err
}

func (p *post) do(deed func(*object.Object)) {
	p.t.Helper()
	p.must(p.try(func(_ context.Context, o *object.Object) error {
		deed(o)
		return nil
	}))
}

func (p *post) tell(key, text string) {
	p.t.Helper()
	p.do(func(o *object.Object) { p.noteThere.Send(o, key, text) })
}

// expectNotes looks after some time has passed.
func (p *post) expectNotes(after time.Duration, table, key, want string) {
	p.t.Helper()
	time.Sleep(after)
	if got, err := notesOf(table).Call(p.ctx, p.client, key, struct{}{}); err != nil || got != want {
		p.t.Fatalf("%s of %s has %q, %v; want %q", key, table, got, err, want)
	}
}

func (p *post) shift(table string) {
	p.t.Helper()
	to := table + ":1"
	if p.route(table, "").Server == to {
		to = table + ":2"
	}
	p.did(p.admin.Move(p.ctx, table, "", to))
}

// stored counts a table's rows by part.
func (p *post) stored(table string) map[objectrow.Part]int {
	p.t.Helper()
	parts := map[objectrow.Part]int{}
	for row, err := range p.client.Session().Table(table).Scan(p.ctx, session.Scan{Show: wire.ScanRequest_SHOW_STORED}) {
		p.must(err)
		_, part, _ := objectrow.Split(string(row.GetKey()))
		parts[part]++
	}
	return parts
}

// expectRest demands that only entries are left, and no flag, nor any goroutine that works for a region.
func (p *post) expectRest() {
	p.t.Helper()
	time.Sleep(time.Minute)
	for _, table := range []string{"here", "there"} {
		parts := p.stored(table)
		if delete(parts, objectrow.Entry); len(parts) > 0 {
			p.t.Errorf("%s still has rows of the parts %v", table, parts)
		}
	}
	if flags := p.files("wakeups"); len(flags) > 0 {
		p.t.Errorf("%d flags are left", len(flags))
	}
	dump := make([]byte, 8<<20)
	stacks := strings.Split(string(dump[:runtime.Stack(dump, true)]), "\n\n")
	bubble := regexp.MustCompile(`synctest bubble \d+\b.`).FindString(stacks[0])
	busy := regexp.MustCompile(`objects\.\(\*(schedule|partition)\)|keepForgetting|pool\.\(\*Pool\)`)
	for _, stack := range stacks {
		if strings.Contains(stack, bubble) && busy.MatchString(stack) {
			p.t.Errorf("a goroutine is left: %s", stack)
		}
	}
}

// tapDeliveries sees each delivery and each forget, on its way out and, once it is handled, on its way back.
func (p *post) tapDeliveries(hook func(request *wire.DeliverRequest, handled bool) error) {
	p.tapMessages(func(m message) error {
		if request, ok := m.request.(*wire.DeliverRequest); ok {
			return hook(request, m.reply != nil)
		}
		return nil
	})
}

func TestMessagesArriveOnceAndInOrderThoughAnswersAreLost(t *testing.T) {
	stagePost(t, func(p *post) {
		var answers atomic.Int64
		p.tapDeliveries(func(_ *wire.DeliverRequest, handled bool) error {
			if handled && answers.Add(1)%3 != 0 {
				return errCut
			}
			return nil
		})
		want := ""
		for i := range 12 {
			p.tell("b", strconv.Itoa(i))
			want += strconv.Itoa(i)
			if err := p.try(func(_ context.Context, o *object.Object) error {
				p.noteThere.Send(o, "b", "refused")
				return errDeclined
			}); !errors.Is(err, errDeclined) {
				t.Fatal(err)
			}
			if i%3 == 2 {
				p.shift([]string{"here", "there"}[i%2])
			}
		}
		p.expectNotes(time.Minute, "there", "b", want)
		p.expectRest()
	})
}

func TestADeliveryThatComesAfterItsMarkIsForgottenDoesNothing(t *testing.T) {
	stagePost(t, func(p *post) {
		var late atomic.Pointer[wire.DeliverRequest]
		var keepMarks atomic.Bool
		p.tapDeliveries(func(request *wire.DeliverRequest, _ bool) error {
			if request.GetForget() == 0 {
				late.Store(proto.CloneOf(request))
			} else if keepMarks.Load() {
				return errCut
			}
			return nil
		})
		repeat := func(key string) {
			t.Helper()
			p.until("the mark to go", func() bool { return p.stored("there")[objectrow.Mark] == 0 })
			route, request := p.route("there", key), proto.CloneOf(late.Load())
			request.Target = rpc.Target(route, key)
			if response, err := wire.NewObjectsClient(p.pool.Conn(route.Server)).Deliver(p.ctx, request); !response.GetStale() {
				t.Fatalf("the repeat gets %v, %v", response, err)
			}
			p.expectNotes(0, "there", key, "1")
		}
		p.tell("b", "1")
		p.expectNotes(time.Second, "there", "b", "1")
		repeat("b")

		// Another server forgets this one, so the one that gave the ticket knows nothing of that.
		keepMarks.Store(true)
		p.tell("c", "1")
		p.expectNotes(time.Second, "there", "c", "1")
		p.shift("there")
		keepMarks.Store(false)
		repeat("c")
		p.shift("there")
		repeat("c")
	})
}

func TestAMarkThatARestoreBroughtBackOutlivesAnEarlierForget(t *testing.T) {
	stagePost(t, func(p *post) {
		var late atomic.Pointer[wire.DeliverRequest]
		var restored atomic.Bool
		p.tapDeliveries(func(request *wire.DeliverRequest, _ bool) error {
			if request.GetForget() == 0 || restored.Load() {
				return nil
			}
			late.Store(proto.CloneOf(request))
			return errCut
		})
		p.tell("b", "1")
		p.until("the sender to ask that its mark be forgotten", func() bool { return late.Load() != nil })
		p.saveAndRestore(savepoint.Options{Choices: []savepoint.Choice{{Name: "there"}}}, func() {
			p.must(p.client.Admin().DropTable(p.ctx, "there"))
		})
		restored.Store(true)
		p.expectNotes(time.Second, "there", "b", "1")
		route, request := p.route("there", "b"), proto.CloneOf(late.Load())
		request.Target = rpc.Target(route, "b")
		_, err := wire.NewObjectsClient(p.pool.Conn(route.Server)).Deliver(p.ctx, request)
		p.must(err)
		if marks := p.stored("there")[objectrow.Mark]; marks != 1 {
			t.Errorf("the receiver has %d marks, and a restored sender could need its one", marks)
		}
	})
}

func TestADeliveryUsesNoTicketThatIsLaterThanItsRead(t *testing.T) {
	stagePost(t, func(p *post) {
		var attempts atomic.Int64
		p.tapDeliveries(func(request *wire.DeliverRequest, handled bool) error {
			if handled || string(request.GetTarget().GetKey()) != "b" {
				return nil
			}
			if attempt := attempts.Add(1); attempt == 1 {
				time.Sleep(300 * time.Millisecond)
				return errCut
			} else if attempt == 2 && request.GetTicket() != nil {
				t.Error("the second attempt has the ticket that another delivery has fetched meanwhile")
			}
			return nil
		})
		p.do(func(o *object.Object) {
			p.noteThere.Send(o, "b", "1")
			p.noteThere.Send(o, "c", "1")
		})
		p.expectNotes(5*time.Second, "there", "b", "1")
		if attempts.Load() < 3 {
			t.Errorf("there were only %d attempts", attempts.Load())
		}
	})
}

func TestAMarkIsKeptUntilTheRemovalIsDurable(t *testing.T) {
	stagePost(t, func(p *post) {
		const outage = 3 * time.Second
		sender := p.route("here", "a").Server
		fail := sync.OnceValue(func() time.Time {
			p.cut(sender, storeWrites, outage)
			return time.Now().Add(outage)
		})
		p.tapDeliveries(func(request *wire.DeliverRequest, _ bool) error {
			if request.GetTicket() != nil {
				fail()
			} else if request.GetForget() > 0 && time.Now().Before(fail()) {
				t.Error("the mark is forgotten while the sender cannot write")
			}
			return nil
		})
		p.tell("b", "1")
		p.expectNotes(time.Minute, "there", "b", "1")
	})
}

// A mark that is never forgotten would swallow any message whose number had been used before.
func TestNumbersRiseThroughCancellationsSplitsAndMerges(t *testing.T) {
	stagePost(t, func(p *post) {
		p.tapDeliveries(func(request *wire.DeliverRequest, _ bool) error {
			if request.GetForget() > 0 {
				return errCut
			}
			return nil
		})
		for i, change := range []func(){
			func() {},
			func() { p.shift("here") },
			func() { p.did(p.admin.Split(p.ctx, "here", "0")) },
			func() { p.did(p.admin.Merge(p.ctx, "here", "0")) },
			func() { p.killOwner("here", "a") },
		} {
			change()
			p.do(func(o *object.Object) {
				for range 100 >> i {
					p.note.Send(o, "a", "never", object.After(time.Hour), object.Named("n"))
				}
				o.Cancel("n")
				p.noteThere.Send(o, "b", "x")
			})
			p.expectNotes(5*time.Second, "there", "b", strings.Repeat("x", i+1))
		}
	})
}

func TestAResultComesBackAndAFailedMessageIsKept(t *testing.T) {
	stagePost(t, func(p *post) {
		p.onNote.Store(new(func(_ *object.Object, text string) error {
			if text == "bad" {
				return errDeclined
			}
			return nil
		}))
		p.must(p.admin.CreateView(p.ctx, "yonder", "there", region.Range{End: "m"}))
		p.do(func(o *object.Object) {
			p.noteThere.Send(o, "b", "bad")
			p.noteThere.Send(o, "b", "1", object.Then(p.heard))
			p.noteThere.Send(o, "b", "bad", object.Then(p.heard))
		})
		p.expectNotes(time.Second, "here", "a", "[b 1 1 false][b bad  true]")
		p.do(func(o *object.Object) {
			object.NewMethod[string, string]("yonder", "note").Send(o, "b", "2", object.Then(p.heard))
			object.NewMethod[string, string]("yonder", "note").Send(o, "z", "outside")
		})
		p.expectNotes(time.Minute, "here", "a", "[b 1 1 false][b bad  true][b 2 12 false]")
		p.expectNotes(0, "there", "z", "")
		if failed, pending := p.stored("there")[objectrow.Failed], p.stored("here")[objectrow.Outbox]; failed != 1 || pending != 1 {
			t.Errorf("%d messages are kept as failed and %d are pending, want 1 of each", failed, pending)
		}
	})
}

func TestAFailureThatMayPassHoldsUpOnlyItsPair(t *testing.T) {
	stagePost(t, func(p *post) {
		var panics atomic.Int64
		p.onNote.Store(new(func(_ *object.Object, text string) error {
			switch text {
			case "panic":
				panics.Add(1)
				panic("oops")
			case "overrun":
				time.Sleep(11 * time.Second)
			}
			return nil
		}))
		type newer struct{ Field int }
		held := []string{"panic", "overrun", "method", "field"}
		p.do(func(o *object.Object) {
			p.noteThere.Send(o, "panic", "panic")
			p.noteThere.Send(o, "overrun", "overrun")
			object.NewMethod[string, string]("there", "added").Send(o, "method", "method")
			object.NewMethod[newer, string]("there", "notes").Send(o, "field", newer{1})
			object.NewMethod[string, string]("later", "note").Send(o, "b", "table")
			for _, key := range append(held, "free") {
				p.noteThere.Send(o, key, ".")
			}
		})
		p.expectNotes(time.Second, "there", "free", ".")
		p.did(p.noteThere.Call(p.ctx, p.client, "panic", ""))
		p.until("the longest pause", func() bool { return panics.Load() == 10 })
		time.Sleep(time.Second)
		p.shift("here")
		if time.Sleep(20 * time.Second); panics.Load() != 10 {
			t.Error("a move has ended the pause")
		}
		for _, key := range held {
			p.expectNotes(0, "there", key, "")
		}

		p.onNote.Store(nil)
		mended := slices.Concat(p.handlers("there")[:1], p.handlers("later"))
		mended[0] = mended[0].Formerly("added")
		mended = append(mended, object.NewQuery[newer, string]("there", "notes").Handle(func(_ context.Context, o *object.Object, _ newer) (string, error) {
			return object.Value[string](o, "notes").Get(), nil
		}))
		for _, server := range []string{"there:1", "there:2"} {
			p.lookup(server).kill()
			time.Sleep(p.session())
			p.runProgram(p.client, server, mended...)
		}
		p.expectNotes(time.Minute, "later", "b", "table")
		for key, want := range map[string]string{"panic": "panic.", "overrun": "overrun.", "method": "method.", "field": "."} {
			p.expectNotes(0, "there", key, want)
		}
	})
}

func TestTimersAndTheAlarmFireOnTimeAndLeaveARegionAtRest(t *testing.T) {
	stagePost(t, func(p *post) {
		const never = 72 * time.Hour
		p.do(func(o *object.Object) {
			p.note.Send(o, "a", "x", object.After(10*time.Second), object.Named("first"))
			p.note.Send(o, "a", "1", object.After(20*time.Second))
			p.noteThere.Send(o, "b", "2", object.At(o.Now().Add(40*time.Second)))
			p.note.Send(o, "a", "y", object.After(never), object.Named("replaced"))
			o.SetAlarm(o.Now().Add(30 * time.Second))
		})
		p.do(func(o *object.Object) { o.Cancel("first") })
		p.expectNotes(19*time.Second, "here", "a", "")
		p.expectNotes(2*time.Second, "here", "a", "1")
		p.shift("here")
		p.expectNotes(15*time.Second, "here", "a", "1!")
		p.expectNotes(0, "there", "b", "")
		p.expectNotes(5*time.Second, "there", "b", "2")
		p.do(func(o *object.Object) {
			p.note.Send(o, "a", "3", object.After(time.Second), object.Named("replaced"))
			p.note.Send(o, "a", "z", object.After(never), object.Named("timer"))
			p.errand.Start(o, "z", object.After(never), object.Named("task"))
		})
		p.expectNotes(2*time.Second, "here", "a", "1!3")
		p.do(func(o *object.Object) {
			o.Cancel("timer")
			o.Cancel("task")
		})
		p.expectRest()
	})
}

func TestTasksKeepToTheirLimitsAndGiveOneResult(t *testing.T) {
	stagePost(t, func(p *post) {
		var mu sync.Mutex
		var running, most int
		ids := map[string][]string{}
		p.onErrand.Store(new(func(ctx context.Context, run object.Run, text string) (string, error) {
			mu.Lock()
			ids[text], running, most = append(ids[text], run.ID), running+1, max(most, running+1)
			mu.Unlock()
			defer func() {
				mu.Lock()
				defer mu.Unlock()
				running--
			}()
			switch time.Sleep(30 * time.Second); { // That is longer than a method may take.
			case text == "verdict":
				return "", errDeclined
			case text == "slow" && run.Failures == 0:
				<-ctx.Done()
			case text == "flaky" && run.Failures < 2:
				return "", errors.New("no answer")
			}
			return p.noteThere.Call(ctx, object.Client(ctx), text, run.Key)
		}))
		p.do(func(o *object.Object) {
			for _, text := range []string{"cancelled", "verdict", "slow", "flaky"} {
				p.errand.Start(o, text, object.Then(p.heard), object.Named(text))
			}
		})
		time.Sleep(time.Second)
		began := time.Now()
		if p.do(func(o *object.Object) { o.Cancel("cancelled") }); time.Since(began) > time.Second {
			t.Error("a task holds its object's turn")
		}
		want := "[a verdict  true][a flaky a false][a slow a false]"
		p.expectNotes(200*time.Second, "here", "a", want)
		mu.Lock()
		if most != 2 || len(ids["flaky"]) != 3 || len(ids["slow"]) != 2 {
			t.Errorf("%d ran at once, and the runs were %v", most, ids)
		}
		mu.Unlock()

		p.do(func(o *object.Object) { p.errand.Start(o, "moved", object.Then(p.heard)) })
		time.Sleep(time.Second)
		p.shift("here")
		p.expectNotes(40*time.Second, "here", "a", want+"[a moved a false]")
		p.expectRest()
		mu.Lock()
		defer mu.Unlock()
		if len(ids["moved"]) != 2 || ids["moved"][0] != ids["moved"][1] || ids["flaky"][0] != ids["flaky"][2] || ids["moved"][0] == ids["flaky"][0] {
			t.Errorf("the runs were %v", ids)
		}
	})
}

func TestAMethodMayQueryButWritesElsewhereOnlyWithAKey(t *testing.T) {
	stagePost(t, func(p *post) {
		err := p.try(func(ctx context.Context, _ *object.Object) error {
			_, err := p.noteThere.Call(ctx, object.Client(ctx), "b", "x")
			return err
		})
		if !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), "use Send") {
			t.Errorf("a write with no key: %v", err)
		}
		p.must(p.try(func(ctx context.Context, o *object.Object) error {
			_, err := p.noteThere.Call(ctx, object.Client(ctx), "b", "1", object.IdempotencyKey("once"))
			notes, queryErr := notesOf("there").Call(ctx, object.Client(ctx), "b", struct{}{})
			takeNote(o, notes)
			return errors.Join(err, queryErr)
		}))
		p.expectNotes(0, "here", "a", "1")
		err = p.try(func(_ context.Context, o *object.Object) error {
			object.NewMethod[int, string]("there", "note").Send(o, "b", 1, object.Then(p.heard))
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), "cannot take the result") || object.Client(p.ctx) != nil {
			t.Errorf("a Then of another type gets %v, or there is a client outside any method", err)
		}
	})
}

func TestOneCallSendsToMoreObjectsThanAScheduleHolds(t *testing.T) {
	const receivers = 10_000
	stagePost(t, func(p *post) {
		var runs atomic.Int64
		p.onNote.Store(new(func(*object.Object, string) error {
			runs.Add(1)
			return nil
		}))
		p.do(func(o *object.Object) {
			for i := range receivers {
				p.note.Send(o, strconv.Itoa(i), "x")
			}
		})
		p.until("the messages", func() bool { return runs.Load() >= receivers })
		if p.expectRest(); runs.Load() != receivers || p.stored("here")[objectrow.Entry] != receivers {
			t.Errorf("%d have run, and left %v", runs.Load(), p.stored("here"))
		}
	})
}
