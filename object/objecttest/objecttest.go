// Package objecttest runs objects in memory, on a clock that moves only when a test moves it. It has a
// server's rules and limits, and no network or disk. For splits, moves and kills, see package clustertest.
//
// Alarms, messages, timers and tasks wait for [Fake.Advance], and run in the same order each time.
package objecttest

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/ambient"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// A Fake holds the objects of some handlers' tables. It is safe for concurrent use. It runs one method at a time,
// and those which that one calls, unless a method takes more than a second.
type Fake struct {
	t        testing.TB
	handlers method.Set
	client   *client.Client
	tables   map[string]*method.Overlay // The map does not change. Its rows need mu.
	floor    chan struct{}              // held by the one method that runs

	advancing sync.Mutex // held to use what follows
	runsLeft  int
	faults    *rand.Rand    // nil if there are none
	held      map[job]int64 // until when each delivery is delayed

	mu      sync.Mutex // held to use what follows, and never while a handler runs
	now     time.Time
	version uint64
	turns   map[objectID]chan struct{} // Each closes when its object is free.
	watched map[objectID]chan struct{} // Each closes when its object is next written.
	agenda  *btree.BTreeG[job]
	exact   map[int64]time.Time // the earliest time that has been rounded up to each microsecond
}

// New returns a fake that ends with the test. Its clock starts at midnight UTC on 1 January 2000.
func New(t testing.TB, handlers ...object.Handler) *Fake {
	t.Helper()
	f := &Fake{
		t: t, tables: map[string]*method.Overlay{}, floor: make(chan struct{}, 1), held: map[job]int64{},
		now: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), turns: map[objectID]chan struct{}{},
		watched: map[objectID]chan struct{}{}, exact: map[int64]time.Time{},
	}
	f.agenda = btree.NewBTreeG(f.before)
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

// Client returns a client for Call, CallRange and Watch. Whatever else it is asked is refused.
// Handlers get the same one from [object.Client].
func (f *Fake) Client() *client.Client { return f.client }

// Now returns the time that methods see.
func (f *Fake) Now() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.now
}

func (f *Fake) call(ctx context.Context, request *wire.CallRequest) (response *wire.CallResponse, err error) {
	id := objectID{request.GetTarget().GetTable(), string(request.GetTarget().GetKey())}
	h := f.handlers.Find(id.table, request.GetMethod())
	if h == nil {
		return nil, f.handlers.Unknown("the fake", id.table, request.GetMethod())
	} else if request.GetReadOnly() && !h.ReadOnly() {
		return nil, region.Errorf(region.ErrDenied, "method %s of %s writes, and this call may only read", h.Name(), id.table)
	}
	keyed := len(request.GetIdempotencyKey()) > 0 && !h.ReadOnly()
	err = f.inTurn(ctx, id, func(ctx context.Context, txn *method.Txn) (commit bool, err error) {
		txn.Outside, txn.Origin.RequestID = true, request.GetRequestId()
		if keyed {
			f.expire(id, txn.Now())
			if response, err = txn.Recall(request, h); response != nil || err != nil {
				return false, err
			}
		}
		outcome, err := h.Run(ctx, txn, request.GetArgument())
		if err != nil {
			return false, err
		} else if outcome.Panic != nil {
			f.t.Logf("method %s panicked: %s", h.Name(), describe(outcome.Panic))
		}
		if response = outcome.Response; keyed && method.Decides(response) {
			txn.Remember(request, response, txn.Now())
		}
		return true, nil
	})
	return response, err
}

// expire deletes old receipts in an object's turn, apart from the call, whose failure would bring them back.
func (f *Fake) expire(id objectID, now time.Time) {
	txn := method.NewTxn(id.key, now, 0, f.rows(id.table))
	_, _ = txn.Expire() // Memory cannot fail.
	f.commit(id.table, txn)
}

// scoped returns a handler's context.
func (f *Fake) scoped(ctx context.Context, inTurn bool) context.Context {
	return ambient.With(ctx, &ambient.Scope{Client: f.client, InTurn: inTurn})
}

func describe(p *method.Panic) string {
	if p == nil {
		return ""
	}
	return p.Text + "\n" + p.Stack
}
