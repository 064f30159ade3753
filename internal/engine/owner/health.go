package owner

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/member/lease"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/region"
)

const (
	probeEvery = 500 * time.Millisecond
	// watchEvery is how often a server sees that the store still holds its cluster.
	watchEvery = time.Second
)

// Health is what a server knows of its own standing with the store, through all its incarnations: whether it has been
// declared dead, and whether it can read and write there. Slow is no trouble; failing or silent is.
type Health struct {
	store   store.Store
	log     *slog.Logger
	cluster *format.Watch
	// The latest incarnation, and the latest that has found its notice.
	startCode, dead atomic.Uint64
	suspected       chan struct{}

	mu                     sync.Mutex
	withdraw               func() // the presence of this incarnation
	unreadable, unwritable error
}

func newHealth(s store.Store, log *slog.Logger) *Health {
	return &Health{store: s, log: log, cluster: format.NewWatch(s), suspected: make(chan struct{}, 1), withdraw: func() {}}
}

// joined begins an incarnation. The one before must have stopped serving.
func (h *Health) joined(startCode uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.startCode.Swap(startCode) != startCode {
		h.withdraw()
		h.withdraw = store.ShowPresence(h.store, startCode)
	}
}

// StartCode returns that of the latest incarnation, or 0.
func (h *Health) StartCode() uint64 { return h.startCode.Load() }

// Dead reports whether the latest incarnation has found that it was declared dead.
func (h *Health) Dead() bool { return h.dead.Load() == h.StartCode() }

// renew is the latest incarnation's [lease.Config.Renew].
func (h *Health) renew(ctx context.Context) error {
	startCode := h.StartCode()
	dead, err := shard.IsDead(ctx, h.store, startCode)
	if err != nil {
		err = region.Errorf(region.ErrUnavailable, "cannot read the store: %v", err)
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		h.mu.Lock()
		h.unreadable = err
		h.mu.Unlock()
	}
	if dead {
		h.dead.Store(startCode)
		return lease.ErrDead
	}
	return err
}

// Trouble says why the server cannot use the store, if it cannot.
func (h *Health) Trouble() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return cmp.Or(h.Emptied(), h.unreadable, h.unwritable)
}

// CheckStore is [format.Watch.Check].
func (h *Health) CheckStore(ctx context.Context) error { return h.cluster.Check(ctx) }

// Emptied is [format.Watch.Emptied].
func (h *Health) Emptied() error { return h.cluster.Emptied() }

// watch checks the store until it is emptied, or ctx ends. The lease is renewed whatever it finds, so that reads go on.
func (h *Health) watch(ctx context.Context) {
	for wait.Sleep(ctx, watchEvery) == nil {
		limited, cancel := context.WithTimeout(ctx, member.DefaultSessionTimeout)
		_ = h.CheckStore(limited) // A store that cannot be read is for the renewals to report.
		cancel()
		if emptied := h.Emptied(); emptied != nil {
			h.log.Error("serving only reads", "error", emptied)
			return
		}
	}
}

// Readable reports whether the last renewal was answered.
func (h *Health) Readable() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.unreadable == nil
}

// Suspect says that a write or a recovery has failed, or has outlasted its caller. It does not block.
func (h *Health) Suspect() {
	wait.Wake(h.suspected)
}

// ProbeStore tries a read and a write.
func (h *Health) ProbeStore(ctx context.Context) error {
	var both errgroup.Group
	ctx, cancel := context.WithTimeout(ctx, member.ProbeTimeout)
	defer cancel()
	both.Go(func() error { return h.renew(ctx) })
	both.Go(func() error { return h.CheckStore(ctx) })
	both.Go(func() error { return h.tryWrite(ctx) })
	return both.Wait()
}

func (h *Health) tryWrite(ctx context.Context) error {
	if err := shard.Probe(ctx, h.store, region.Region{UID: "any"}, false); err != nil {
		return region.Errorf(region.ErrUnavailable, "cannot write to the store: %v", err)
	}
	return nil
}

// run tries writes from each suspicion until one succeeds, so a healthy server makes none. The server
// must have stopped serving by the time that ctx ends.
func (h *Health) run(ctx context.Context) {
	defer h.leave()
	for {
		select {
		case <-h.suspected:
		case <-ctx.Done():
			return
		}
		if wait.Sleep(ctx, probeEvery) != nil {
			return
		}
		limited, cancel := context.WithTimeout(ctx, member.ProbeTimeout)
		err := h.tryWrite(limited)
		cancel()
		if ctx.Err() == nil {
			h.noteWrite(err)
		}
	}
}

func (h *Health) noteWrite(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case err != nil && h.unwritable == nil:
		h.log.Warn("the store takes no writes from this server", "error", err)
	case err == nil && h.unwritable != nil:
		h.log.Info("the store takes writes again")
	}
	h.unwritable = err
	if err != nil {
		h.Suspect()
	}
}

func (h *Health) leave() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.withdraw()
}
