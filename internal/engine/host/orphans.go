package host

import (
	"context"
	"errors"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const maxOrphans = 1024

// A sibling that is retiring the parent on another server is waited for, but its server may have died meanwhile.
const (
	siblingPause    = 20 * time.Millisecond
	siblingPatience = 10 * time.Second
)

// orphans settles which successor retires a predecessor whose owner did not.
type orphans struct {
	store  store.Store
	retire retirement
	// tried holds the highest epoch at which this server has tried to retire a predecessor.
	tried *lru.Cache[region.Region, uint64]
	// outranked holds when such a try first met a higher claim.
	outranked *lru.Cache[assignment, time.Time]

	mu       sync.Mutex
	retiring map[region.Region]chan struct{} // closed at the end of a turn
}

// A retirement claims a region at an epoch, and writes its last image.
type retirement func(context.Context, region.Region, uint64) (shard.Image, error)

func newOrphans(s store.Store, retire retirement) *orphans {
	o := &orphans{store: s, retire: retire, retiring: map[region.Region]chan struct{}{}}
	o.tried, _ = lru.New[region.Region, uint64](maxOrphans) // It refuses only a size below 1.
	o.outranked, _ = lru.New[assignment, time.Time](maxOrphans)
	return o
}

// finalImage returns the image that a predecessor retired with, and retires it if its owner did not.
func (o *orphans) finalImage(ctx context.Context, r region.Region, epoch uint64) (shard.Image, error) {
	var lost error // why retiring it is now somebody else's job
	for {
		image, retired, err := shard.Retired(ctx, o.store, r)
		if err != nil || retired {
			return image, err
		}
		if lost != nil {
			if !o.patient(assignment{r, epoch}) || wait.Sleep(ctx, siblingPause) != nil {
				break
			}
			continue
		}
		release, busy := o.takeTurn(r)
		if busy != nil {
			select {
			case <-busy:
				continue
			case <-ctx.Done():
				return shard.Image{}, ctx.Err()
			}
		}
		image, lost = o.retire(ctx, r, o.highest(r, epoch))
		release()
		if !errors.Is(lost, shard.ErrFenced) && !errors.Is(lost, shard.ErrRetired) {
			return image, lost
		}
	}
	return shard.Image{}, region.Errorf(region.ErrUnavailable, "region %s is being retired by another server: %v", r.Name(), lost)
}

// patient reports whether to go on waiting for a sibling. Each new master repeats the command
// to open, and those queue, so they share one wait.
func (o *orphans) patient(fenced assignment) bool {
	since, waiting, _ := o.outranked.PeekOrAdd(fenced, time.Now())
	return !waiting || time.Since(since) < siblingPatience
}

// takeTurn keeps two daughters on this server from fencing each other off their parent.
func (o *orphans) takeTurn(r region.Region) (release func(), busy <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if other := o.retiring[r]; other != nil {
		return nil, other
	}
	turn := make(chan struct{})
	o.retiring[r] = turn
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.retiring, r)
		close(turn)
	}, nil
}

// highest returns the epoch to claim at. A sibling that failed here may have left a higher
// claim, which is this server's own, and nobody to wait for.
func (o *orphans) highest(r region.Region, epoch uint64) uint64 {
	tried, _ := o.tried.Get(r)
	epoch = max(epoch, tried)
	o.tried.Add(r, epoch)
	return epoch
}
