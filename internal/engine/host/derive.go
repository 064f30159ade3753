package host

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// A sister that is retiring the parent on another server is waited for, but she may have died at it.
const (
	sisterPause    = 20 * time.Millisecond
	sisterPatience = 10 * time.Second
)

// derive makes a successor's first image, unless an earlier attempt did: by now the successor may
// have been written to, and its predecessors swept away.
func (h *Host[R, S]) derive(ctx context.Context, a regionserver.Assignment) error {
	if claim, err := shard.HighestClaim(ctx, h.shard.Store, a.Route.Region); err != nil || claim > 0 {
		return err // A successor is claimed only once its image is durable.
	}
	var images []shard.Image
	for _, r := range a.Predecessors {
		image, err := h.finalImage(ctx, r, a.Route.Epoch)
		if errors.Is(err, region.ErrDamaged) { // as a swept predecessor looks
			if derived, _ := shard.Exists(ctx, h.shard.Store, a.Route.Region); derived {
				return nil
			}
		}
		if err != nil {
			return err
		}
		images = append(images, image)
	}
	contents, err := h.engine.Inherit(a.Route.Range, images)
	if err != nil {
		return err
	}
	return shard.Derive(ctx, h.shard.Store, a.Route.Region, contents)
}

// finalImage returns the image that a predecessor retired with, and retires it if its owner did not.
func (h *Host[R, S]) finalImage(ctx context.Context, r region.Region, epoch uint64) (shard.Image, error) {
	var lost error // why retiring it is now somebody else's job
	for {
		image, retired, err := shard.Retired(ctx, h.shard.Store, r)
		if err != nil || retired {
			return image, err
		}
		if lost != nil {
			if !h.patient(assignment{r, epoch}) || wait.Sleep(ctx, sisterPause) != nil {
				break
			}
			continue
		}
		release, busy := h.takeTurn(r)
		if busy != nil {
			select {
			case <-busy:
				continue
			case <-ctx.Done():
				return shard.Image{}, ctx.Err()
			}
		}
		image, lost = h.retireOrphan(ctx, r, epoch)
		release()
		if !errors.Is(lost, shard.ErrFenced) && !errors.Is(lost, shard.ErrRetired) {
			return image, lost
		}
	}
	return shard.Image{}, region.Errorf(region.ErrUnavailable, "region %s is being retired by another server: %v", r.Name(), lost)
}

// patient reports whether to go on waiting for a sister. Each new master repeats the command
// to open, and those queue, so they share one wait.
func (h *Host[R, S]) patient(fenced assignment) bool {
	since, waiting, _ := h.outranked.PeekOrAdd(fenced, time.Now())
	return !waiting || time.Since(since) < sisterPatience
}

// takeTurn keeps two daughters on this server from fencing each other off their parent.
func (h *Host[R, S]) takeTurn(r region.Region) (release func(), busy <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if other := h.retiring[r]; other != nil {
		return nil, other
	}
	turn := make(chan struct{})
	h.retiring[r] = turn
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.retiring, r)
		close(turn)
	}, nil
}

func (h *Host[R, S]) retireOrphan(ctx context.Context, r region.Region, epoch uint64) (shard.Image, error) {
	// A sister who failed here may have left a higher claim. It is this server's own, and nobody to wait for.
	tried, _ := h.orphans.Get(r)
	epoch = max(epoch, tried)
	h.orphans.Add(r, epoch)
	st := h.engine.NewState(r)
	defer func() { h.parking.add(st.Close()) }()
	sh, err := shard.Open(ctx, h.shardConfig(r), epoch, st)
	if err != nil {
		return shard.Image{}, err
	}
	defer sh.Close()
	return sh.Retire(ctx)
}
