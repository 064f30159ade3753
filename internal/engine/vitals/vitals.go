// Package vitals is what a built-in server knows of its own standing with the store: whether it has
// been declared dead, and whether it can read and write there. Slow is no trouble; failing or silent is.
package vitals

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
	"github.com/rootmeta/rootmeta/internal/capability"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/member/lease"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const probeEvery = 500 * time.Millisecond

// Vitals are one server's, through all its incarnations.
type Vitals struct {
	store store.Store
	log   *slog.Logger
	// The latest incarnation, and the latest that has found its notice.
	startCode, dead atomic.Uint64
	suspected       chan struct{}

	mu                     sync.Mutex
	withdraw               func() // the presence of this incarnation
	unreadable, unwritable error
}

// New returns the vitals of a server that has not joined yet.
func New(s store.Store, log *slog.Logger) *Vitals {
	return &Vitals{store: s, log: log, suspected: make(chan struct{}, 1), withdraw: func() {}}
}

// Joined begins an incarnation. The one before must have stopped serving.
func (v *Vitals) Joined(startCode uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.startCode.Swap(startCode) != startCode {
		v.withdraw()
		v.withdraw = store.ShowPresence(v.store, startCode)
	}
}

// StartCode returns that of the latest incarnation, or 0.
func (v *Vitals) StartCode() uint64 { return v.startCode.Load() }

// Dead reports whether the latest incarnation has found that it was declared dead.
func (v *Vitals) Dead() bool { return v.dead.Load() == v.StartCode() }

// Look is the latest incarnation's [lease.Config.Look].
func (v *Vitals) Look(ctx context.Context) error {
	startCode := v.StartCode()
	dead, err := shard.IsDead(ctx, v.store, startCode)
	if err != nil {
		err = region.Errorf(region.ErrUnavailable, "cannot read the store: %v", err)
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		v.mu.Lock()
		v.unreadable = err
		v.mu.Unlock()
	}
	if dead {
		v.dead.Store(startCode)
		return lease.ErrDead
	}
	return err
}

// Trouble says why the server cannot use the store, if it cannot.
func (v *Vitals) Trouble() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return cmp.Or(v.unreadable, v.unwritable)
}

// Readable reports whether the last look was answered.
func (v *Vitals) Readable() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.unreadable == nil
}

// Suspect says that a write or a recovery has failed, or has outlasted its caller. It does not block.
func (v *Vitals) Suspect() {
	select {
	case v.suspected <- struct{}{}:
	default:
	}
}

// Probe tries a read and a write.
func (v *Vitals) Probe(ctx context.Context) error {
	var both errgroup.Group
	ctx, cancel := context.WithTimeout(ctx, capability.ProbeTimeout)
	defer cancel()
	both.Go(func() error { return v.Look(ctx) })
	both.Go(func() error { return v.tryWrite(ctx) })
	return both.Wait()
}

func (v *Vitals) tryWrite(ctx context.Context) error {
	if err := shard.Probe(ctx, v.store, region.Region{UID: "any"}, false); err != nil {
		return region.Errorf(region.ErrUnavailable, "cannot write to the store: %v", err)
	}
	return nil
}

// Run tries writes from each suspicion until one succeeds, so a healthy server makes none. The server
// must have stopped serving by the time that ctx ends.
func (v *Vitals) Run(ctx context.Context) {
	defer v.leave()
	for {
		select {
		case <-v.suspected:
		case <-ctx.Done():
			return
		}
		if wait.Sleep(ctx, probeEvery) != nil {
			return
		}
		limited, cancel := context.WithTimeout(ctx, capability.ProbeTimeout)
		err := v.tryWrite(limited)
		if cancel(); ctx.Err() == nil {
			v.noteWrite(err)
		}
	}
}

func (v *Vitals) noteWrite(err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case err != nil && v.unwritable == nil:
		v.log.Warn("the store takes no writes from this server", "error", err)
	case err == nil && v.unwritable != nil:
		v.log.Info("the store takes writes again")
	}
	if v.unwritable = err; err != nil {
		v.Suspect()
	}
}

func (v *Vitals) leave() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.withdraw()
}
