// Package objecttest runs objects in memory, on a clock that moves only when a test moves it. It has a
// server's rules and limits, and no network or disk. For splits, moves and kills, see package clustertest.
package objecttest

import (
	"cmp"
	"context"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// maxRings bounds the alarms of one Advance, since one may set itself again for the same moment.
const maxRings = 1_000_000

// A Fake holds the objects of some handlers' tables. It is safe for concurrent use, and runs one call at a time.
type Fake struct {
	t        testing.TB
	handlers method.Set
	client   *client.Client

	turn    *semaphore.Weighted // held to use what follows
	now     time.Time
	version uint64
	tables  map[string]*method.Overlay
}

// New returns a fake that ends with the test. Its clock starts at midnight UTC on 1 January 2000.
func New(t testing.TB, handlers ...object.Handler) *Fake {
	t.Helper()
	f := &Fake{t: t, turn: semaphore.NewWeighted(1), now: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), tables: map[string]*method.Overlay{}}
	var err error
	if f.handlers, err = method.NewSet(handlers); err == nil {
		f.client, err = client.Dial(t.Context(), address, client.WithDialOptions(grpc.WithChainUnaryInterceptor(f.answer)))
	}
	if err != nil {
		t.Fatalf("making fake objects: %v", err)
	}
	t.Cleanup(func() { _ = f.client.Close() }) // It has no connection.
	for _, table := range f.handlers.Tables() {
		f.tables[table] = &method.Overlay{}
	}
	return f
}

// Client returns a client for Call and CallRange. Whatever else it is asked is refused.
func (f *Fake) Client() *client.Client { return f.client }

// Now returns the time that methods see.
func (f *Fake) Now() time.Time {
	_ = f.turn.Acquire(context.Background(), 1) // That context never ends.
	defer f.turn.Release(1)
	return f.now
}

// Advance moves the clock on, and runs each alarm at its time. One that fails, fails the test.
func (f *Fake) Advance(d time.Duration) {
	f.t.Helper()
	_ = f.turn.Acquire(context.Background(), 1) // That context never ends.
	defer f.turn.Release(1)
	until := f.now.Add(max(d, 0))
	for range maxRings {
		table, key, at := f.firstAlarm()
		if key == "" || at.After(until) {
			f.now = until
			return
		}
		if at.After(f.now) {
			f.now = at.UTC()
		}
		txn := method.NewTxn(key, f.now, f.version, f.tables[table])
		_, _ = txn.TakeAlarm() // It is due, and memory cannot fail.
		outcome, err := f.handlers.Find(table, method.OnAlarm).Run(context.Background(), txn, nil)
		if err = cmp.Or(err, rpc.Error(outcome.Response.GetError())); err != nil {
			f.t.Fatalf("the alarm of %s in %s: %v\n%s", region.Escape(key), table, err, describe(outcome.Panic))
		}
		f.commit(table, txn)
	}
	f.t.Fatalf("alarms are still due after %d have run", maxRings)
}

func (f *Fake) firstAlarm() (table, key string, at time.Time) {
	for _, name := range f.handlers.Tables() {
		if f.handlers.Find(name, method.OnAlarm) == nil {
			continue
		}
		f.tables[name].Writes.Scan(func(row string, w method.Write) bool {
			if object, part, _ := objectrow.Split(row); part == objectrow.Alarm {
				if micros, _ := objectrow.CutTime(w.Value); key == "" || micros < at.UnixMicro() {
					table, key, at = name, object, time.UnixMicro(micros)
				}
			}
			return true
		})
	}
	return table, key, at
}

func (f *Fake) call(ctx context.Context, request *wire.CallRequest) (*wire.CallResponse, error) {
	table, keyed := request.GetTarget().GetTable(), len(request.GetIdempotencyKey()) > 0
	h := f.handlers.Find(table, request.GetMethod())
	if h == nil {
		return nil, f.handlers.Unknown("the fake", table, request.GetMethod())
	} else if request.GetReadOnly() && !h.ReadOnly() {
		return nil, region.Errorf(region.ErrDenied, "method %s of %s writes, and this call may only read", h.Name(), table)
	}
	txn := method.NewTxn(string(request.GetTarget().GetKey()), f.now, f.version, f.tables[table])
	if keyed = keyed && !h.ReadOnly(); keyed {
		_, _ = txn.Expire() // Memory cannot fail.
		if response, err := txn.Recall(request, h); response != nil || err != nil {
			return response, err
		}
	}
	outcome, err := h.Run(ctx, txn, request.GetArgument())
	if err != nil {
		return nil, err
	} else if outcome.Panic != nil {
		f.t.Logf("method %s panicked: %s", h.Name(), describe(outcome.Panic))
	}
	if keyed && method.Decides(outcome.Response) {
		txn.Remember(request, outcome.Response, f.now)
	}
	f.commit(table, txn)
	return outcome.Response, nil
}

func describe(p *method.Panic) string {
	if p == nil {
		return ""
	}
	return p.Text + "\n" + p.Stack
}

func (f *Fake) commit(table string, txn *method.Txn) {
	f.version = txn.Version()
	txn.Rows().Writes.Scan(func(row string, w method.Write) bool {
		if w.Deleted {
			f.tables[table].Writes.Delete(row)
		} else {
			f.tables[table].Writes.Set(row, w)
		}
		return true
	})
}
