package objecttest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/region"
)

// floorPatience is how long a call waits for a method of another object. That method may be waiting for this very call,
// which cannot be told if it was not made with the method's context.
const floorPatience = time.Second

type objectID struct{ table, key string }

func (id objectID) String() string { return region.Escape(id.key) + " in " + id.table }

// callersKey is for the objects whose methods are waiting for whatever is done with a context.
type callersKey struct{ fake *Fake }

// withoutValues is a caller's context as a method sees it on a server.
type withoutValues struct{ context.Context }

func (withoutValues) Value(any) any { return nil }

// inTurn gives an object to do, with the context for its methods.
func (f *Fake) inTurn(ctx context.Context, id objectID, do func(context.Context, *method.Txn) (commit bool, err error)) error {
	callers, _ := ctx.Value(callersKey{f}).([]objectID)
	if slices.Contains(callers, id) {
		return region.Errorf(region.ErrInvalid,
			"object %v is waiting for this call, and so cannot take it: on a server, its method would run out of time", id)
	}
	if len(callers) == 0 {
		select {
		case f.floor <- struct{}{}:
			defer func() { <-f.floor }()
		case <-time.After(floorPatience):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	txn, err := f.begin(ctx, id)
	if err != nil {
		return err
	}
	defer f.end(id)
	ctx = tracing.Beneath(withoutValues{ctx}, ctx)
	ctx = context.WithValue(f.scoped(ctx, true), callersKey{f}, append(slices.Clip(callers), id))
	commit, err := do(ctx, txn)
	if commit && err == nil {
		f.commit(id.table, txn)
	}
	return err
}

func (f *Fake) begin(ctx context.Context, id objectID) (*method.Txn, error) {
	for {
		f.mu.Lock()
		free, busy := f.turns[id]
		if !busy {
			defer f.mu.Unlock()
			f.turns[id] = make(chan struct{})
			txn := method.NewTxn(id.key, f.now, f.version, f.rows(id.table))
			txn.Rounded = f.noteRounded
			return txn, nil
		}
		f.mu.Unlock()
		select {
		case <-free:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (f *Fake) end(id objectID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	close(f.turns[id])
	delete(f.turns, id)
}

// tidy changes an object's rows with none of the user's code.
func (f *Fake) tidy(id objectID, change func(*method.Txn) error) error {
	return f.inTurn(context.Background(), id, func(_ context.Context, txn *method.Txn) (bool, error) { return true, change(txn) })
}

func (f *Fake) commit(table string, txn *method.Txn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.version = max(f.version, txn.Version())
	if id := (objectID{table, txn.Key()}); f.watched[id] != nil && txn.Rows().Writes.Len() > 0 {
		close(f.watched[id])
		delete(f.watched, id)
	}
	txn.Rows().Writes.Scan(func(row string, w method.Write) bool {
		if w.Deleted {
			f.tables[table].Writes.Delete(row)
			return true
		}
		f.tables[table].Writes.Set(row, w)
		if j, ok := jobOf(table, row, w.Value); ok {
			f.agenda.Set(j)
		}
		return true
	})
}

// lockedRows are a table's rows, which other objects may be writing to.
type lockedRows struct {
	mu   *sync.Mutex
	rows *method.Overlay
}

func (f *Fake) rows(table string) lockedRows { return lockedRows{&f.mu, f.tables[table]} }

func (r lockedRows) Get(row string) (value string, found bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.rows.Get(row)
}

func (r lockedRows) Scan(rows region.Range, reverse bool, yield func(row, value string) bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.rows.Scan(rows, reverse, yield)
}
