package rowstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A cut is the rows of some tables, on all servers, such that no write is in it without those that came before.
//
// Each server first gates writes to the tables. Once all have, each opens its gate, and from then on pins a
// region's view before its next write, or when it is first read. A write that is in the cut passed the gate
// before that closed. So whatever it followed had been applied by then, which is before any server pinned anything.
// Nothing has to be drained, and the pause does not grow with the number of regions.

const (
	longestGate = time.Second
	cutIdle     = time.Minute
)

type cut struct {
	id     uint64
	uids   map[string]bool
	open   chan struct{}
	expiry *time.Timer

	mu   sync.Mutex
	pins map[uint64]*rows.View // by epoch; nil for a region whose pin is lost, or that came later
	over bool
}

// cuts holds a server's one cut, if it has any.
type cuts struct {
	stepping sync.Mutex
	current  atomic.Pointer[cut]
}

var errCutLost = region.Errorf(region.ErrConflict, "the cut was lost: a region has changed hands, or a server was slow")

func (cs *cuts) step(request *wire.CutRequest) error {
	cs.stepping.Lock()
	defer cs.stepping.Unlock()
	c := cs.current.Load()
	switch step := request.GetStep(); {
	case c == nil && step == wire.CutRequest_STEP_GATE:
		c = &cut{id: request.GetId(), uids: map[string]bool{}, open: make(chan struct{}), pins: map[uint64]*rows.View{}}
		for _, uid := range request.GetTableUids() {
			c.uids[uid] = true
		}
		c.expiry = time.AfterFunc(longestGate, func() { _ = cs.step(&wire.CutRequest{Id: c.id, Step: wire.CutRequest_STEP_END}) })
		cs.current.Store(c)
	case c == nil:
		return errCutLost
	case c.id != request.GetId():
		return region.Errorf(region.ErrExists, "another consistent savepoint is being made, or was abandoned less than %v ago", cutIdle)
	case step == wire.CutRequest_STEP_END:
		cs.current.Store(nil)
		c.end()
	case step != wire.CutRequest_STEP_GATE:
		if !c.expiry.Reset(cutIdle) {
			return errCutLost
		}
		c.openGate()
	}
	return nil
}

func (c *cut) opened() bool {
	return wait.Closed(c.open)
}

func (c *cut) openGate() {
	if !c.opened() {
		close(c.open)
	}
}

func (c *cut) end() {
	c.expiry.Stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, v := range c.pins {
		if v != nil {
			v.Release()
		}
	}
	c.pins, c.over = nil, true
	c.openGate()
}

// of returns the cut that a region is in, or nil.
func (cs *cuts) of(route region.Route) *cut {
	if c := cs.current.Load(); c != nil && c.uids[route.UID] {
		return c
	}
	return nil
}

// beforeWrite waits at the gate, and pins the view that latest returns. If there is none, the region's pin is lost.
func (cs *cuts) beforeWrite(route region.Route, latest func() *rows.View) {
	if c := cs.of(route); c != nil {
		<-c.open
		c.pin(route, latest())
	}
}

// exclude keeps a region that is being opened out of the cut: its last owner may have written since.
func (cs *cuts) exclude(route region.Route) {
	if c := cs.of(route); c != nil {
		c.pin(route, nil)
	}
}

// pin takes over the reference to a view, and keeps it if it is the region's first.
func (c *cut) pin(route region.Route, v *rows.View) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, pinned := c.pins[route.Epoch]; !pinned && !c.over {
		c.pins[route.Epoch] = v
	} else if v != nil {
		v.Release()
	}
}

// viewAt returns a region's view as of a cut, which the caller must release.
func (s *Store) viewAt(ctx context.Context, route region.Route, id uint64) (*rows.View, error) {
	c := s.cuts.of(route)
	if c == nil || c.id != id || !c.opened() {
		return nil, errCutLost
	}
	latest, err := s.view(ctx, route)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	v, pinned := c.pins[route.Epoch]
	if !pinned && !c.over { // Nothing has been written since, so this needs no pin of its own.
		return latest, nil
	}
	latest.Release()
	if v == nil {
		return nil, errCutLost
	}
	return v.Retain(), nil
}

func (s service) Cut(_ context.Context, request *wire.CutRequest) (*wire.CutResponse, error) {
	return answer(&wire.CutResponse{}, s.store.cuts.step(request))
}
