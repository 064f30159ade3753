package objecttest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	// maxHops is the longest chain of messages and tasks, each of which has sent the next with no timer between them.
	maxHops = 50_000
	// One Advance runs maxRuns handlers, and runsForARow more for each row that it began with. That ends a cycle of
	// alarms or timers, and one of messages that grows wider.
	maxRuns, runsForARow = 1_000_000, 8
)

// A job says that something of an object may be due. It is only a hint: the rows decide.
type job struct {
	micros int64
	objectID
	part objectrow.Part
	rest string // the receiver's address, or the rest of a task's row
	// late is a copy of a delivery that is still on its way. The rest is then a number that tells it from others.
	late *wire.DeliverRequest
}

// jobOf returns the job that a row stands for, if any.
func jobOf(table, row, value string) (j job, ok bool) {
	key, part, rest := objectrow.Split(row)
	switch part {
	case objectrow.Alarm, objectrow.Timer:
	case objectrow.Outbox:
		j.rest, _ = objectrow.CutNumber(rest)
	case objectrow.Task:
		j.rest = rest
	default:
		return j, false
	}
	j.micros, _ = objectrow.CutTime(value)
	j.objectID, j.part = objectID{table, key}, part
	return j, true
}

func (f *Fake) before(a, b job) bool {
	switch {
	case a.micros != b.micros:
		return a.micros < b.micros
	case a.table != b.table:
		return slices.Index(f.handlers.Tables(), a.table) < slices.Index(f.handlers.Tables(), b.table)
	case a.key != b.key:
		return a.key < b.key
	}
	return cmp.Or(cmp.Compare(a.part, b.part), cmp.Compare(a.rest, b.rest)) < 0
}

// plan has a job done at a time, or for 0 at once.
func (f *Fake) plan(j job, micros int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	j.micros = micros
	f.agenda.Set(j)
}

// Advance moves the clock on, and runs each alarm, message, timer and task at its time, with all that those send.
// Advance(0) settles what is due now. Handlers take no time on this clock.
//
// A message or a task that fails is tried again or kept as on a server: see [Fake.Pending] and [Fake.Failed].
// The test fails if an alarm does, if a method runs out of time, or if a cycle seems to have no end.
func (f *Fake) Advance(d time.Duration) {
	f.t.Helper()
	f.advancing.Lock()
	defer f.advancing.Unlock()
	until := f.Now().Add(max(d, 0))
	f.runsLeft = maxRuns + runsForARow*f.countRows()
	for j, due := f.next(until); due; j, due = f.next(until) {
		if err := f.do(j); err != nil {
			f.t.Fatalf("%v", err)
			return
		}
	}
}

func (f *Fake) countRows() (rows int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, table := range f.tables {
		rows += table.Writes.Len()
	}
	return rows
}

func (f *Fake) noteRounded(at time.Time, micros int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if earlier, found := f.exact[micros]; !found || at.Before(earlier) {
		f.exact[micros] = at
	}
}

// next takes the first job that is due by a time, and moves the clock on to it, or else to that time.
// A job is due by the time that was asked for, so the clock may pass until by less than a microsecond.
func (f *Fake) next(until time.Time) (j job, due bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	j, found := f.agenda.Min()
	at := time.UnixMicro(j.micros).UTC()
	if !found || at.After(f.now) && cmp.Or(f.exact[j.micros], at).After(until) {
		f.moveTo(until)
		return j, false
	}
	f.moveTo(at)
	delete(f.exact, j.micros)
	return f.agenda.PopMin()
}

// moveTo needs mu. It never sets the clock back.
func (f *Fake) moveTo(at time.Time) {
	if at.After(f.now) {
		f.now = at
	}
}

func (f *Fake) do(j job) error {
	switch {
	case j.late != nil:
		_, err := f.receive(j.objectID, j.late, false)
		return err
	case j.part == objectrow.Alarm:
		return f.ring(j.objectID)
	case j.part == objectrow.Timer:
		return f.fire(j)
	case j.part == objectrow.Outbox:
		return f.deliver(j)
	}
	return f.runTask(j)
}

// spend counts a run of a handler, and fails if that seems to be part of an endless cycle.
func (f *Fake) spend(id objectID, name string, hops uint32) error {
	f.runsLeft--
	switch {
	case hops > maxHops:
		return fmt.Errorf("an endless cycle: %d messages have each sent the next, and the last is for %s of %v", maxHops, name, id)
	case f.runsLeft < 0:
		return fmt.Errorf("an endless cycle, or else too long a step: one Advance has run over %d handlers, and %s of %v is still due", maxRuns, name, id)
	}
	return nil
}

func (f *Fake) ring(id objectID) error {
	h := f.handlers.Find(id.table, method.OnAlarm)
	if h == nil {
		return nil
	}
	return f.inTurn(context.Background(), id, func(ctx context.Context, txn *method.Txn) (bool, error) {
		if since, err := txn.TakeAlarm(); since.IsZero() {
			return false, err
		}
		if err := f.spend(id, "the alarm", 0); err != nil {
			return false, err
		}
		outcome, err := h.Run(ctx, txn, nil)
		if err = cmp.Or(err, rpc.Error(outcome.Response.GetError())); err != nil {
			return false, fmt.Errorf("the alarm of %v: %w\n%s", id, err, describe(outcome.Panic))
		}
		return true, nil
	})
}

// fire takes all of an object's timers that are due. How many fit in one turn goes by the real clock, so nothing else
// may come between those turns.
func (f *Fake) fire(j job) error {
	for more := true; more; {
		err := f.inTurn(context.Background(), j.objectID, func(ctx context.Context, txn *method.Txn) (bool, error) {
			next, err := txn.Fire(j.table, f.runner(ctx, j.objectID))
			more = next != 0 && next <= txn.Now().UnixMicro()
			return true, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Fake) runTask(j job) error {
	task, found, err := method.Find(f.rows(j.table), objectrow.Key(j.key, objectrow.Task, j.rest))
	if !found || task.Due > f.Now().UnixMicro() {
		return err
	}
	runs := 1
	if f.befalls(oneTaskIn) { // The first run's outcome is lost, as if its server had died.
		runs++
	}
	var response *wire.CallResponse
	for range runs {
		txn := method.NewTxn(j.key, f.Now(), 0, nil)
		txn.Cause = task.Message
		response, err = f.run(f.scoped(context.Background(), false), task.GetTable(), method.TaskName(task.GetMethod()), txn)
		if err != nil {
			return err
		}
	}
	return f.tidy(j.objectID, func(txn *method.Txn) error { return txn.Finish(task.Row, response) })
}

func (f *Fake) runner(ctx context.Context, id objectID) method.Runner {
	return func(txn *method.Txn) (*wire.CallResponse, error) {
		return f.run(ctx, id.table, txn.Cause.GetMethod(), txn)
	}
}

// run runs the handler of a transaction's cause. An error fails the test.
func (f *Fake) run(ctx context.Context, table, name string, txn *method.Txn) (*wire.CallResponse, error) {
	id, h := objectID{table, txn.Key()}, f.handlers.Find(table, name)
	if err := f.spend(id, name, txn.Cause.GetHops()); err != nil {
		return nil, err
	} else if h == nil {
		return &wire.CallResponse{Error: rpc.WireError(f.handlers.Unknown("the fake", table, name))}, nil
	}
	outcome, err := h.Run(ctx, txn, txn.Cause.GetArgument())
	if outcome.Panic != nil && txn.Cause.GetAttempts() == 0 {
		f.t.Logf("%s of %v panicked: %s", name, id, describe(outcome.Panic))
	}
	if h.AtOnce() == 0 && outcome.Took >= method.MaxTime { // Each retry would take as long, by the real clock.
		return nil, fmt.Errorf("%s of %v did not end within %v", name, id, method.MaxTime)
	}
	return outcome.Response, err
}
