package objects

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// An object that is slow or stuck may tie up only so much of its server.
	maxCallsOfAnObject     = 1024
	maxAbandonedOfAnObject = 4
)

// turns holds a turn for each object that is in use. The zero value is ready.
type turns struct {
	mu    sync.Mutex
	byKey map[string]*turn
}

// A turn is the right to decide an object's next call, and what earlier calls have left on its way to the journal.
type turn struct {
	key            string
	users, callers int // guarded by the mu of turns; those who tidy are no callers
	// abandoned counts its methods that have run past their time and not returned, and the alarms among them.
	abandoned, abandonedAlarms atomic.Int32

	held chan struct{} // is full while somebody holds the turn, who alone uses what follows
	// basis is the last that was taken. Its view is of use only to whoever took it.
	basis   rowstore.Basis
	queued  []queued
	overlay method.Overlay // the writes of those that are queued
	trace   sharedTrace
}

// queued is a call that has been submitted, and may not be durable yet.
type queued struct {
	ticket       *shard.Ticket
	id, response string
	version      uint64
	writes       *method.Writes
}

// join returns an object's turn, which the caller must leave.
func (ts *turns) join(key string, why purpose) (*turn, error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byKey[key]
	if t == nil {
		if t = (&turn{key: key, held: make(chan struct{}, 1)}); ts.byKey == nil {
			ts.byKey = map[string]*turn{}
		}
		ts.byKey[key] = t
	}
	if t.callers >= maxCallsOfAnObject && why != toTidy {
		return nil, region.Errorf(region.ErrUnavailable, "object %.64s is overloaded: the limit is %d calls at once", region.Escape(key), maxCallsOfAnObject)
	}
	if t.users++; why != toTidy {
		t.callers++
	}
	return t, nil
}

func (ts *turns) leave(t *turn, why purpose) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if why != toTidy {
		t.callers--
	}
	if t.users--; t.users == 0 {
		delete(ts.byKey, t.key)
	}
}

// keep is join, to tidy, for somebody who has joined already.
func (ts *turns) keep(t *turn) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.users++
}

// settle forgets the calls that are durable, or all if one has failed. It comes before the next basis is
// taken, which then has whatever was forgotten.
func (t *turn) settle(ctx context.Context) {
	n := 0
	for ; n < len(t.queued) && wait.Closed(t.queued[n].ticket.Done()); n++ {
		if t.queued[n].ticket.Wait(context.WithoutCancel(ctx)) != nil {
			n = len(t.queued)
			break
		}
	}
	t.drop(n)
}

// drop forgets the first n calls that are queued.
func (t *turn) drop(n int) {
	if n == 0 {
		return
	}
	t.queued, t.overlay.Writes = slices.Delete(t.queued, 0, n), method.Writes{}
	for _, q := range t.queued {
		t.cover(q)
	}
}

func (t *turn) cover(q queued) {
	q.writes.Scan(func(row string, w method.Write) bool {
		t.overlay.Writes.Set(row, w)
		return true
	})
}

// rebase puts the overlay on a new basis.
func (t *turn) rebase(b rowstore.Basis) {
	if !b.Continues(t.basis) { // What was queued has failed, or is in the view by now.
		t.drop(len(t.queued))
	}
	t.basis, t.overlay.Base = b, viewRows{b.View}
}

// begin returns a transaction for whoever holds the turn. Each clearing or message that is queued will raise the region's version.
func (t *turn) begin(now time.Time) *method.Txn {
	version := t.basis.Version()
	if len(t.queued) > 0 {
		version = max(version, t.queued[len(t.queued)-1].version)
	}
	return method.NewTxn(t.key, now, version, &t.overlay)
}

// last returns the ticket that says when all that the holder sees is durable, or nil if it is.
func (t *turn) last() *shard.Ticket {
	if len(t.queued) == 0 {
		return nil
	}
	return t.queued[len(t.queued)-1].ticket
}

// recall returns the response that the object has given to a request id, if it has.
func (t *turn) recall(id string) (response string, found bool, err error) {
	if i := slices.IndexFunc(t.queued, func(q queued) bool { return q.id == id }); i >= 0 {
		return t.queued[i].response, true, nil
	}
	return t.basis.Recall(id, t.key)
}

// viewRows is a view as [method.Rows].
type viewRows struct{ view *rows.View }

func (v viewRows) Get(key string) (string, bool, error) {
	row, found, err := v.view.Get(key)
	return row.Value(), found, err
}

func (v viewRows) Scan(keys region.Range, reverse bool, yield func(row, value string) bool) error {
	return v.view.Scan(keys, reverse, func(row rows.Row) bool { return yield(row.Key, row.Value()) })
}
