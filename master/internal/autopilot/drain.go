package autopilot

import (
	"context"
	"errors"
	"slices"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

var errNoOtherServer = errors.New("no other server can take its regions")

// Drain moves everything off a server for a user, and keeps regions off it until it is undrained or restarts.
func (b *Balancer) Drain(ctx context.Context, name string) error {
	// One at a time, or the last two servers could each count on the other.
	release, err := b.locks.Acquire(ctx, keylock.On(":drain"))
	if err != nil {
		return err
	}
	s, err := b.roster.Named(name)
	if err == nil && len(b.others(s.Server)) == 0 {
		err = region.Errorf(region.ErrInvalid, "%s is the last server of %s, so it cannot be drained", region.Escape(name), wording.Group(s.Group))
	}
	if err == nil {
		err = b.setDraining(ctx, s.Server, true)
	}
	release()
	if err != nil {
		return err
	}
	return b.evacuate(ctx, s.Server, "its server is draining")
}

// Undrain lets a server be given regions again.
func (b *Balancer) Undrain(ctx context.Context, name string) error {
	s, err := b.roster.Named(name)
	if err != nil {
		return err
	}
	return b.setDraining(ctx, s.Server, false)
}

// HandOver is the drain of a server that is shutting down. It ends early if there is nobody to hand over to.
func (b *Balancer) HandOver(ctx context.Context, s *servers.Server) error {
	if err := b.setDraining(ctx, s, true); err != nil {
		return err
	}
	if err := b.evacuate(ctx, s, "its server is shutting down"); !errors.Is(err, errNoOtherServer) {
		return err
	}
	return nil
}

func (b *Balancer) setDraining(ctx context.Context, s *servers.Server, draining bool) error {
	changed, err := b.roster.SetDraining(s, draining)
	job.Of(ctx).Update(func(status *wire.Job) { status.Changed = changed })
	return err
}

// others returns the rest of a server's group that is not draining.
func (b *Balancer) others(s *servers.Server) []servers.Snapshot {
	return b.roster.List(func(other servers.Snapshot) bool {
		return other.Server != s && other.Group == s.Group && !other.Dead() && !other.Draining
	})
}

// evacuate moves regions off a server until it has none and is about to be given none.
func (b *Balancer) evacuate(ctx context.Context, s *servers.Server, reason string) error {
	job.Of(ctx).Update(func(status *wire.Job) { status.Total = uint64(b.roster.StatusOf(s).Load.Total) })
	_ = b.keepRulesOf(ctx, s.Group) // That places busy regions by their load. The index says what is left.
	for backoff := job.NewBackoff(); ; {
		now := b.roster.StatusOf(s)
		if s.Dead() || !now.Draining {
			return nil
		}
		job.Of(ctx).Update(func(status *wire.Job) { status.Total = status.GetProgress() + uint64(now.Load.Total) })
		busy := false
		for _, index := range slices.Backward(systable.Indexes[:]) {
			l := systable.Listing{Index: index, StartCodes: []uint64{s.StartCode}}
			busy = b.procedures.Assigning(l) || busy
			found, err := b.evacuateLevel(ctx, s, l, reason)
			if err != nil {
				return err
			}
			busy = busy || found
		}
		if !busy {
			return nil
		}
		if err := backoff.Sleep(ctx); err != nil {
			return err
		}
	}
}

func (b *Balancer) evacuateLevel(ctx context.Context, s *servers.Server, l systable.Listing, reason string) (found bool, err error) {
	for page, err := range b.tables.Pages(ctx, l) {
		if err != nil {
			return found, err
		}
		found = true
		for _, rows := range systable.ByTable(page) {
			for batch := range slices.Chunk(rows, reshape.MoveBatchRegions) {
				targets := b.others(s)
				if len(targets) == 0 {
					return found, errNoOtherServer
				}
				// A region that fails to open at its target has still left this server.
				_, _ = b.procedures.TryMove(ctx, batch, targets, reason)
			}
		}
	}
	return found, ctx.Err()
}
