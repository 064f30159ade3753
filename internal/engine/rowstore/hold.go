package rowstore

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxHolds = 1024
	// A snapshot goes once it has not been read for holdIdle, and after holdLongest in any case.
	holdIdle    = time.Minute
	holdLongest = 30 * time.Minute
	// holdFinished leaves time to ask again for a last page whose reply was lost.
	holdFinished = 10 * time.Second
)

// A hold keeps a view from one page of a scan to the next.
type hold struct {
	view   *rows.View
	of     region.Route
	began  time.Time
	expiry *time.Timer
}

type holds struct {
	mu   sync.Mutex
	byID map[uint64]*hold
}

// add holds a view that the caller has a reference to, and returns its id.
func (hs *holds) add(route region.Route, v *rows.View) (uint64, error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if len(hs.byID) >= maxHolds {
		return 0, region.Errorf(region.ErrUnavailable, "the server holds too many scans' snapshots; the limit is %d", maxHolds)
	}
	if hs.byID == nil {
		hs.byID = map[uint64]*hold{}
	}
	// Random, so that an id from another server or an earlier incarnation matches nothing here.
	id := 1 + rand.Uint64N(1<<53-1)
	hs.byID[id] = &hold{view: v.Retain(), of: route, began: time.Now(), expiry: time.AfterFunc(holdIdle, func() { hs.release(id) })}
	return id, nil
}

// view returns a held view, which the caller must release.
func (hs *holds) view(route region.Route, id uint64) (*rows.View, error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h := hs.byID[id]
	if h == nil || h.of != route {
		return nil, errSnapshotGone(route)
	}
	return h.view.Retain(), nil
}

// keep makes a hold last for d from now.
func (hs *holds) keep(id uint64, d time.Duration) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if h := hs.byID[id]; h != nil {
		h.expiry.Reset(min(d, holdLongest-time.Since(h.began)))
	}
}

func (hs *holds) release(id uint64) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.drop(id)
}

// drop needs mu.
func (hs *holds) drop(id uint64) {
	if h := hs.byID[id]; h != nil {
		delete(hs.byID, id)
		h.expiry.Stop()
		h.view.Release()
	}
}

func (hs *holds) dropAll(of region.Route) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for id, h := range hs.byID {
		if h.of.Region == of.Region {
			hs.drop(id)
		}
	}
}

func errSnapshotGone(route region.Route) error {
	return region.Errorf(region.ErrConflict, "the scan's snapshot of region %s has gone; start the scan again", route.Name())
}
