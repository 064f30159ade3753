package method

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// An office is the rows of table t, with a clock and one method, which notes its argument.
type office struct {
	t       *testing.T
	rows    Overlay
	version uint64
	now     time.Time
	// on runs in the method, after the note.
	on func(txn *Txn, argument string) error
}

func newOffice(t *testing.T) *office { return &office{t: t, now: time.Unix(1e9, 0)} }

func (o *office) commit(key string, change func(*Txn) error) error {
	txn := NewTxn(key, o.now, o.version, &o.rows)
	if err := change(txn); err != nil {
		return err
	}
	o.version = txn.Version()
	txn.Rows().Writes.Scan(func(row string, w Write) bool {
		o.rows.Writes.Set(row, w)
		return true
	})
	return nil
}

func (o *office) must(key string, change func(*Txn) error) {
	o.t.Helper()
	if err := o.commit(key, change); err != nil {
		o.t.Fatal(err)
	}
}

// call is one from outside to object a. Whatever a failure leaves in the transaction is committed, as a server does.
func (o *office) call(body func(*Txn)) (err error) {
	h := NewHandler("t", "m", false, func(_ context.Context, txn *Txn, _ []byte) ([]byte, error) {
		body(txn)
		return nil, nil
	})
	o.must("a", func(txn *Txn) error {
		txn.Outside = true
		outcome, broken := h.Run(o.t.Context(), txn, nil)
		_, err = Result(outcome.Response)
		return broken
	})
	return err
}

func (o *office) run(txn *Txn) (*wire.CallResponse, error) {
	h := NewHandler("t", "m", false, func(_ context.Context, txn *Txn, argument []byte) (_ []byte, err error) {
		notes, _ := txn.Get("notes")
		if txn.Set("notes", notes+string(argument)); o.on != nil {
			err = o.on(txn, string(argument))
		}
		return []byte(`"done"`), err
	})
	outcome, err := h.Run(o.t.Context(), txn, txn.Cause.GetArgument())
	return outcome.Response, err
}

func letter(key, argument string) *wire.Message {
	return &wire.Message{Table: "t", Key: []byte(key), Method: "m", Argument: []byte(argument)}
}

func named(name string, m *wire.Message) *wire.Message {
	m.Name = []byte(name)
	return m
}

func answered(m *wire.Message) *wire.Message {
	m.ThenTable, m.ThenMethod = "t", "then"
	return m
}

func (o *office) send(messages ...*wire.Message) {
	o.t.Helper()
	o.expect(o.call(func(txn *Txn) {
		for _, m := range messages {
			txn.Send(m, time.Time{})
		}
	}), nil)
}

func (o *office) posted(key string, part objectrow.Part) (all []Posted) {
	o.expect(scanPosted(&o.rows, objectrow.Within(key, part, region.Range{}), func(p Posted) bool {
		all = append(all, p)
		return true
	}), nil)
	return all
}

var fromA = &wire.Sender{Table: "t", Uid: "obj-t", Key: []byte("a"), Calls: "t"}

// receive has object b take some messages of a's, over as many turns as that needs.
func (o *office) receive(messages []Posted, recent bool) (response *wire.DeliverResponse) {
	for range messages {
		o.must("b", func(txn *Txn) (err error) {
			response, err = txn.Receive(Delivery(fromA, messages), recent, o.run)
			return err
		})
		if response.GetStale() || response.GetError() != "" || int(response.GetTaken()) == len(messages) {
			break
		}
	}
	return response
}

func (o *office) deliver() {
	messages, _, err := Outgoing(&o.rows, "a", objectrow.Address("t", "b"))
	o.expect(err, nil)
	response := o.receive(messages, true)
	o.must("a", func(txn *Txn) error { return txn.Acknowledge(messages, response) })
}

func (o *office) forget(upTo uint64) (forgotten bool) {
	o.must("b", func(txn *Txn) (err error) {
		forgotten, err = txn.Forget(fromA, upTo)
		return err
	})
	return forgotten
}

// pass moves the clock on, and fires a's timers.
func (o *office) pass(d time.Duration) {
	o.now = o.now.Add(d)
	for next := int64(1); next > 0 && next <= o.now.UnixMicro(); {
		o.must("a", func(txn *Txn) (err error) {
			next, err = txn.Fire("t", o.run)
			return err
		})
	}
}

func (o *office) notes(key string) string {
	notes, _, _ := o.rows.Get(objectrow.Key(key, objectrow.Entry, "notes"))
	return notes
}

// left counts the rows that have to do with messages.
func (o *office) left() (rows int) {
	o.rows.Writes.Scan(func(row string, w Write) bool {
		if _, part, _ := objectrow.Split(row); !w.Deleted && part >= objectrow.Timer {
			rows++
		}
		return true
	})
	return rows
}

func (o *office) expect(got, want any) {
	o.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		o.t.Fatalf("got %v, want %v", got, want)
	}
}

func failOn(argument string, err error) func(*Txn, string) error {
	return func(_ *Txn, got string) error {
		if got == argument {
			return err
		}
		return nil
	}
}

var errVerdict = OwnError{Err: region.Errorf(region.ErrConflict, "no"), Code: "mine"}

func TestAMessageTakesEffectOnceHoweverOftenItComes(t *testing.T) {
	o := newOffice(t)
	o.send(letter("b", "1"), letter("b", "2"), letter("b", "3"))
	all := o.posted("a", objectrow.Outbox)
	o.expect(o.receive(all, false).GetStale(), true)
	o.expect(o.receive(all[:2], true).GetTaken(), 2)
	o.expect(o.receive(all, false).GetTaken(), 3) // With a mark it needs no ticket.
	o.expect(o.receive(all[:1], true).GetTaken(), 1)
	o.expect(o.forget(all[1].Number), false)
	o.deliver()
	o.expect(o.forget(all[2].Number), true)
	o.expect(o.receive(all, false).GetStale(), true)
	o.expect(o.notes("b"), "123")
	o.expect(o.left(), 0)
}

func TestAFailureThatMayPassHoldsUpThePairWithAGrowingPause(t *testing.T) {
	for name, on := range map[string]func(*Txn, string) error{
		"unavailable":  failOn("2", OwnError{Err: region.Errorf(region.ErrUnavailable, "later")}),
		"with no text": failOn("2", OwnError{Err: region.Errorf(region.ErrUnavailable, "")}),
		"bad argument": failOn("2", region.Errorf(region.ErrInvalid, "no such field")),
		"panic": func(_ *Txn, argument string) error {
			if argument == "2" {
				panic("oops")
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOffice(t)
			o.on = on
			o.send(letter("b", "1"), letter("b", "2"), letter("b", "3"))
			for attempt := range 70 {
				o.deliver()
				oldest := o.posted("a", objectrow.Outbox)[0]
				o.expect(time.UnixMicro(oldest.Due).Sub(o.now), min(firstPause<<min(attempt, 10), LongestPause))
				o.expect(o.notes("b"), "1")
			}
			o.on = nil
			o.deliver()
			o.expect(o.notes("b"), "123")
		})
	}
}

func TestAnOwnErrorIsAnsweredOrKeptAndThePairGoesOn(t *testing.T) {
	o := newOffice(t)
	o.on = func(txn *Txn, argument string) error {
		if argument != "0" {
			return nil
		}
		txn.Send(letter("c", "9"), time.Time{})
		return errVerdict
	}
	o.send(letter("b", "0"), answered(letter("b", "0")), answered(letter("b", "1")))
	o.receive(o.posted("a", objectrow.Outbox), true)
	o.deliver()
	o.expect(o.notes("b"), "1")
	failed, answers := o.posted("b", objectrow.Failed), o.posted("b", objectrow.Outbox)
	o.expect([]int{len(failed), len(answers)}, []int{1, 2})
	o.expect([]string{failed[0].GetError(), string(failed[0].GetFromKey()), string(answers[0].GetKey())}, []string{"no", "a", "a"})
	o.expect(string(answers[0].GetArgument()), `{"key":"Yg==","argument":0,"error":{"kind":"conflict","code":"mine","message":"no"}}`)
	o.expect(string(answers[1].GetArgument()), `{"key":"Yg==","argument":1,"reply":"done"}`)
}

func TestAFailedMessageKeepsItsSenderThroughRetries(t *testing.T) {
	o := newOffice(t)
	var callers []string
	o.on = func(txn *Txn, _ string) error {
		callers = append(callers, txn.Origin.Table+"/"+string(txn.Origin.Key))
		return errVerdict
	}
	o.send(letter("b", "1"))
	o.deliver()
	for range 2 {
		o.must("b", func(txn *Txn) error { return txn.Retry(o.posted("b", objectrow.Failed)[0].Number) })
		again, fromB := o.posted("b", objectrow.Outbox), &wire.Sender{Table: "t", Uid: "obj-t", Key: []byte("b"), Calls: "t"}
		o.must("b", func(txn *Txn) error {
			response, err := txn.Receive(Delivery(fromB, again), true, o.run)
			return errors.Join(err, txn.Acknowledge(again, response))
		})
		o.expect(string(o.posted("b", objectrow.Failed)[0].GetFromKey()), "a")
	}
	o.expect(callers, "[t/a t/a t/a]")
}

func TestTimersFireInOrderUnlessReplacedOrCancelled(t *testing.T) {
	o := newOffice(t)
	in := func(seconds int) time.Time { return o.now.Add(time.Duration(seconds) * time.Second) }
	o.expect(o.call(func(txn *Txn) {
		txn.Send(letter("a", "3"), in(3))
		txn.Send(letter("a", "1"), in(1))
		txn.Send(letter("a", "2"), in(1))
		txn.Send(named("replaced", letter("a", "x")), in(1))
		txn.Send(named("cancelled", letter("a", "y")), in(2))
		txn.Send(named("other", letter("b", "5")), in(2))
		txn.Send(named("now", letter("a", "0")), time.Time{})
	}), nil)
	o.expect(o.call(func(txn *Txn) { txn.Send(named("replaced", letter("a", "4")), in(4)) }), nil)
	o.on = func(txn *Txn, _ string) error {
		txn.Cancel("cancelled")
		return nil
	}
	o.pass(time.Second - time.Microsecond)
	o.expect(o.notes("a"), "0")
	o.pass(time.Hour)
	o.expect(o.call(func(txn *Txn) { txn.Cancel("other") }), nil) // It is too late.
	o.deliver()
	o.forget(o.version)
	o.expect([]any{o.notes("a"), o.notes("b"), o.left()}, []any{"01234", "5", 0})
}

func TestALoopOfTimersThatAreDueAtOnceLetsOtherTimersRun(t *testing.T) {
	o := newOffice(t)
	o.on = func(txn *Txn, argument string) error {
		if notes, _ := txn.Get("notes"); argument == "0" {
			txn.Cancel("step")
		} else if len(notes) < 100 {
			txn.Send(named("step", letter("a", "1")), time.Time{})
		}
		return nil
	}
	o.expect(o.call(func(txn *Txn) {
		txn.Send(named("step", letter("a", "1")), time.Time{})
		txn.Send(letter("a", "0"), o.now.Add(time.Second))
	}), nil)
	o.pass(time.Minute)
	o.expect([]any{o.notes("a"), o.left()}, []any{"10", 0})
}

func TestATimerThatFailsKeepsItsNameUntilAVerdict(t *testing.T) {
	o := newOffice(t)
	o.on = failOn("1", errors.New("not yet"))
	o.send(named("n", letter("a", "1")), named("m", letter("a", "2")))
	o.pass(0)
	o.expect([]any{o.notes("a"), o.posted("a", objectrow.Timer)[0].GetAttempts()}, []any{"2", 1})
	o.send(named("n", letter("a", "3")))
	o.on = failOn("3", errVerdict)
	o.pass(time.Hour)
	o.expect([]any{o.notes("a"), len(o.posted("a", objectrow.Failed)), o.left()}, []any{"2", 1, 1})
}

func TestATimerThatFailedWhileTheClockWasAheadRunsAtItsOwnTime(t *testing.T) {
	const year = 365 * 24 * time.Hour
	o := newOffice(t)
	o.expect(o.call(func(txn *Txn) {
		txn.Send(letter("a", "1"), o.now.Add(time.Minute))
		txn.Send(named("n", letter("a", "2")), o.now.Add(time.Hour))
		txn.Send(named("cancelled", letter("a", "x")), o.now.Add(time.Hour))
		txn.Send(letter("a", "3"), o.now.Add(year+time.Hour))
	}), nil)
	o.on = func(*Txn, string) error { return region.ErrUnavailable }
	o.pass(year)
	o.on = nil
	o.expect(o.call(func(txn *Txn) { txn.Cancel("cancelled") }), nil)
	for _, step := range []struct {
		passes time.Duration
		notes  string
	}{{2*time.Minute - year, "1"}, {57 * time.Minute, "1"}, {time.Minute, "12"}, {year - 1, "12"}, {1, "123"}} {
		o.pass(step.passes)
		o.expect(o.notes("a"), step.notes)
	}
	o.expect(o.left(), 0)
}

func TestPausedTimersAndOthersRunInOrderOfTime(t *testing.T) {
	o := newOffice(t)
	o.expect(o.call(func(txn *Txn) {
		txn.Send(letter("a", "2"), o.now)
		txn.Send(letter("a", "1"), o.now.Add(firstPause/2))
		txn.Send(letter("a", "3"), o.now.Add(2*firstPause))
	}), nil)
	o.on = failOn("2", region.ErrUnavailable)
	o.pass(0)
	o.on = nil
	o.pass(time.Second)
	o.expect([]any{o.notes("a"), o.left()}, []any{"123", 0})
}

func TestClearCallsOffTimersAndKeepsWhatHasBeenSent(t *testing.T) {
	o := newOffice(t)
	o.send(letter("b", "1"), named("n", letter("a", "x")), named("m", letter("b", "y")))
	o.receive(o.posted("a", objectrow.Outbox), true)
	o.expect(o.call((*Txn).Clear), nil)
	o.on = func(txn *Txn, _ string) error {
		txn.Clear()
		return nil
	}
	o.send(letter("b", "2"))
	o.receive(o.posted("a", objectrow.Outbox), true)
	o.on = nil
	o.pass(time.Hour)
	o.deliver()
	o.expect([]any{o.notes("a"), o.notes("b"), o.forget(o.version), o.left()}, []any{"", "", true, 0})
}

func TestATasksResultIsTakenOnceAndNotAfterItIsCalledOff(t *testing.T) {
	o := newOffice(t)
	o.expect(o.call(func(txn *Txn) {
		txn.Start(answered(letter("", "1")), time.Time{})
		txn.Start(named("n", answered(letter("", "2"))), time.Time{})
	}), nil)
	tasks := o.posted("a", objectrow.Task)
	finish := func(task Posted, response *wire.CallResponse) {
		o.must("a", func(txn *Txn) error { return txn.Finish(task.Row, response) })
	}
	finish(tasks[0], &wire.CallResponse{Own: true, Error: &wire.Error{Kind: "failed", Message: "refused"}})
	again := o.posted("a", objectrow.Task)[0]
	o.expect([]any{again.GetTaskId(), again.GetAttempts()}, []any{tasks[0].GetTaskId(), 1})
	o.expect(o.call(func(txn *Txn) { txn.Cancel("n") }), nil)
	for _, task := range append(tasks, tasks...) {
		finish(task, &wire.CallResponse{Reply: []byte("7")})
	}
	o.expect([]int{len(o.posted("a", objectrow.Outbox)), o.left()}, []int{1, 2}) // The other row is the backlog.
}

func TestANamedTaskCanBeCalledOffUntilThenHasRun(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*Txn)
		runs      int
	}{
		"left alone": {func(*Txn) {}, 1},
		"cleared":    {(*Txn).Clear, 1},
		"cancelled":  {func(txn *Txn) { txn.Cancel("n") }, 0},
		"replaced":   {func(txn *Txn) { txn.Start(named("n", letter("", "2")), time.Time{}) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOffice(t)
			o.expect(o.call(func(txn *Txn) { txn.Start(named("n", answered(letter("", "1"))), time.Time{}) }), nil)
			o.must("a", func(txn *Txn) error {
				return txn.Finish(o.posted("a", objectrow.Task)[0].Row, &wire.CallResponse{Reply: []byte("7")})
			})
			o.expect(o.call(c.meanwhile), nil)
			o.pass(0)
			o.expect([]int{strings.Count(o.notes("a"), `"reply":7`), len(o.posted("a", objectrow.Outbox))}, []int{c.runs, 0})
		})
	}
}

func TestAHeldTimerOrTaskKeepsItsNameAndLeavesNone(t *testing.T) {
	for name, judge := range map[string]func(*Txn, Posted) error{
		"discarded": func(txn *Txn, p Posted) error { return txn.Discard(p.Number) },
		"cancelled": func(txn *Txn, p Posted) error { return txn.callOff(string(p.GetName())) },
		"retried and cancelled": func(txn *Txn, p Posted) error {
			return errors.Join(txn.Retry(p.Number), txn.callOff(string(p.GetName())))
		},
	} {
		t.Run(name, func(t *testing.T) {
			saved, o := newOffice(t), newOffice(t)
			saved.expect(saved.call(func(txn *Txn) {
				txn.Send(named("timer", letter("b", "1")), saved.now.Add(time.Hour))
				txn.Start(named("task", letter("", "2")), time.Time{})
			}), nil)
			o.version = saved.version
			saved.rows.Writes.Scan(func(row string, w Write) bool {
				row, value, err := holdRow(row, w.Value, "t", "t")
				if o.expect(err, nil); row != "" {
					o.rows.Writes.Set(row, Write{Value: value})
				}
				return true
			})
			held := o.posted("a", objectrow.Failed)
			for _, p := range held {
				o.must("a", func(txn *Txn) error { return judge(txn, p) })
			}
			o.expect([]int{len(held), o.left()}, []int{2, 0})
		})
	}
}

func TestAFullBacklogRefusesCallsButNoDelivery(t *testing.T) {
	o := newOffice(t)
	for _, key := range []string{"a", "b"} {
		o.rows.Writes.Set(objectrow.Key(key, objectrow.Backlog, ""), Write{Value: objectrow.Numbered("", MaxBacklog-1)})
	}
	o.send(answered(letter("b", "1")))
	err := o.call(func(txn *Txn) { txn.Send(letter("b", "2"), time.Time{}) })
	if !errors.Is(err, region.ErrUnavailable) || !strings.Contains(err.Error(), "backlog") {
		t.Fatalf("a call past the bound: %v", err)
	}
	o.expect(o.call(func(txn *Txn) { txn.Set("other", "work") }), nil)
	o.on = func(txn *Txn, _ string) error {
		txn.Send(letter("c", "1"), time.Time{})
		txn.Send(letter("c", "2"), time.Time{})
		return nil
	}
	o.deliver()
	o.expect([]any{o.notes("b"), len(o.posted("b", objectrow.Outbox))}, []any{"1", 3})
	o.send(letter("b", "3"))
}

func TestABadMessageFailsItsCallWhichSendsNothing(t *testing.T) {
	long := func(n int) []byte { return []byte(strings.Repeat("1", n)) }
	for want, spoil := range map[string]func(*wire.Message){
		"key cannot be empty":    func(m *wire.Message) { m.Key = nil },
		"an object's key is":     func(m *wire.Message) { m.Key = long(MaxObjectKeyBytes + 1) },
		"argument of a message":  func(m *wire.Message) { m.Argument = long(MaxMessageBytes + 1) },
		"name of a timer is":     func(m *wire.Message) { m.Name = long(MaxNameBytes + 1) },
		"name of a timer cannot": func(m *wire.Message) { m.Name = []byte{} },
		"(alarm)":                func(m *wire.Message) { m.Method = OnAlarm },
		"no table":               func(m *wire.Message) { m.Table = "no table" },
		"no then":                func(m *wire.Message) { m.ThenTable, m.ThenMethod = "t", "no then" },
		"name":                   func(m *wire.Message) { m.ThenTable = "t" },
	} {
		o, bad := newOffice(t), letter("b", "2")
		spoil(bad)
		err := o.call(func(txn *Txn) {
			txn.Send(letter("b", "1"), time.Time{})
			txn.Send(bad, time.Time{})
		})
		if !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), want) || o.left() > 0 {
			t.Errorf("want %q: got %v, and %d rows", want, err, o.left())
		}
	}
}

func TestADeliveryIsBoundedInMessagesAndBytes(t *testing.T) {
	for size, want := range map[int]int{1: maxDelivered, MaxMessageBytes: 3} {
		o := newOffice(t)
		for range want + 1 {
			o.send(letter("b", strings.Repeat("1", size)), letter("b\x00", "0"))
		}
		messages, more, err := Outgoing(&o.rows, "a", objectrow.Address("t", "b"))
		o.expect([]any{len(messages), more, err}, []any{want, true, nil})
	}
}

func TestDiscardingAPairsOldestMessageRewritesTheNext(t *testing.T) {
	o := newOffice(t)
	o.send(letter("b", "1"), letter("b", "2"))
	all := o.posted("a", objectrow.Outbox)
	o.must("a", func(txn *Txn) error {
		err := txn.Discard(all[0].Number)
		w, written := txn.Rows().Writes.Get(all[1].Row)
		o.expect(written && !w.Deleted, true) // Only that gives it a place in the server's schedule.
		return err
	})
	o.deliver()
	o.expect(o.notes("b"), "2")
}

func FuzzDecode(f *testing.F) {
	f.Add(objectrow.Key("a", objectrow.Outbox, objectrow.Numbered(objectrow.Address("t", "b"), 7)), encode(9, answered(letter("b", "1"))).Value)
	f.Add("", "")
	f.Add("\x00\x06", "12345678\xff")
	f.Fuzz(func(t *testing.T, row, value string) {
		p, err := Decode(row, value)
		if err != nil {
			if !errors.Is(err, region.ErrDamaged) {
				t.Fatal(err)
			}
			return
		}
		if again, err := Decode(row, encode(p.Due, p.Message).Value); err != nil || !proto.Equal(again.Message, p.Message) {
			t.Fatalf("%v comes back as %v, %v", p.Message, again.Message, err)
		}
	})
}
