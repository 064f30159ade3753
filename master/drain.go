package master

import (
	"context"
	"errors"
	"slices"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

var errNoTakers = errors.New("no other server can take its regions")

// drain moves everything off a server for a user, and keeps regions off it until it is undrained or restarts.
func (r *reign) drain(ctx context.Context, name string) error {
	// One at a time, or the last two servers could each count on the other.
	release, err := r.locks.acquire(ctx, rangeLock(":drain", region.Range{}))
	if err != nil {
		return err
	}
	s, err := r.roster.named(name)
	if err == nil && len(r.others(s.server)) == 0 {
		err = region.Errorf(region.ErrInvalid, "%s is the last server of %s, so it cannot be drained", region.Escape(name), groupName(s.group))
	}
	if err == nil {
		err = r.setDraining(ctx, s.server, true)
	}
	release()
	if err != nil {
		return err
	}
	return r.evacuate(ctx, s.server, "its server is draining")
}

func (r *reign) undrain(ctx context.Context, name string) error {
	s, err := r.roster.named(name)
	if err != nil {
		return err
	}
	return r.setDraining(ctx, s.server, false)
}

// handOver is the drain of a server that is shutting down. It ends early if there is nobody to hand over to.
func (r *reign) handOver(ctx context.Context, s *server) error {
	if err := r.setDraining(ctx, s, true); err != nil {
		return err
	}
	if err := r.evacuate(ctx, s, "its server is shutting down"); !errors.Is(err, errNoTakers) {
		return err
	}
	return nil
}

func (r *reign) setDraining(ctx context.Context, s *server, draining bool) error {
	changed := false
	r.roster.update(s, func(v *vitals) { changed, v.draining = v.draining != draining, draining })
	jobOf(ctx).update(func(status *wire.Job) { status.Changed = changed })
	return r.saveServer(s)
}

// others returns the rest of a server's group that is not draining.
func (r *reign) others(s *server) []sighting {
	return r.roster.list(func(other sighting) bool {
		return other.server != s && other.group == s.group && !other.dead() && !other.draining
	})
}

// evacuate moves regions off a server until it has none and is about to be given none.
func (r *reign) evacuate(ctx context.Context, s *server, reason string) error {
	j := jobOf(ctx)
	for backoff := newBackoff(); ; {
		v := r.roster.update(s, func(*vitals) {})
		if s.dead() || !v.draining {
			return nil
		}
		j.update(func(status *wire.Job) { status.Total = status.GetProgress() + v.total() })
		busy := false
		for level := levels - 1; level >= 0; level-- {
			l := listing{index: indexOf(level), startCodes: []uint64{s.startCode}, limit: batchRegions}
			busy = r.procedureNames(l.index, l.startCodes) || busy
			found, err := r.evacuateLevel(ctx, s, l, reason)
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

func (r *reign) evacuateLevel(ctx context.Context, s *server, l listing, reason string) (found bool, err error) {
	for page, err := range r.pages(ctx, l) {
		if err != nil {
			return found, err
		}
		found = true
		for _, rows := range byTable(page) {
			for batch := range slices.Chunk(rows, moveBatchRegions) {
				targets := r.others(s)
				if len(targets) == 0 {
					return found, errNoTakers
				}
				// A region that fails to open at its target has still left this server.
				moved, _ := r.moveAway(ctx, batch, targets, reason)
				jobOf(ctx).advance(moved)
			}
		}
	}
	return found, ctx.Err()
}
