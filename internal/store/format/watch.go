package format

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// A Watch tells whether a store still holds the cluster that it was first seen to hold. Nothing else can:
// an emptied bucket takes every write, has no notice of anybody's death, and shows every region as never written.
type Watch struct {
	store   store.Store
	id      atomic.Pointer[string]
	emptied atomic.Pointer[error]
}

// NewWatch returns a watch that has seen nothing yet.
func NewWatch(s store.Store) *Watch { return &Watch{store: s} }

// Cluster returns the id that the store was first seen to hold, or "".
func (w *Watch) Cluster() string {
	if id := w.id.Load(); id != nil {
		return *id
	}
	return ""
}

// Emptied returns an error once a check has found the cluster gone. It does no I/O. The error stays even if the
// file comes back: the others may still be on their way, or be older than what this process has acknowledged.
func (w *Watch) Emptied() error {
	if err := w.emptied.Load(); err != nil {
		return *err
	}
	return nil
}

// Check reads the store. It fails if that cannot be done, or if the cluster is gone. It writes nothing.
func (w *Watch) Check(ctx context.Context) error {
	if err := w.Emptied(); err != nil {
		return err
	}
	c, err := read(ctx, w.store, File)
	if errors.Is(err, fs.ErrNotExist) && w.id.Load() != nil { // A migration may be replacing the file.
		c, err = read(ctx, w.store, copyName(Current))
	}
	switch {
	case err == nil:
		w.id.CompareAndSwap(nil, &c.ID)
	case errors.Is(err, region.ErrDamaged), errors.Is(err, region.ErrInvalid): // The file is there, but says nothing.
		return w.Emptied()
	case !errors.Is(err, fs.ErrNotExist):
		return region.Errorf(region.ErrUnavailable, "cannot read the store: %v", err)
	}
	id := w.id.Load()
	if id == nil || *id == c.ID {
		return w.Emptied()
	}
	emptied := region.Errorf(region.ErrUnavailable,
		"store %s no longer holds cluster %s: it was emptied or replaced, so writes are refused; stop no server, and make a savepoint",
		region.Escape(w.store.String()), *id)
	w.emptied.Store(&emptied)
	return emptied
}
