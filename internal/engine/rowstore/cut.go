package rowstore

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A cut is a consistent snapshot of some tables, across all servers: if it has a write, it has every write that had
// finished before that one began.
//
// Each server first closes a gate, which holds back new writes to the tables. Once all the gates are closed, each server
// opens its own. From then on it pins a region's view before the region's next write, or when the cut first reads it.
//
// Say that write A finished on one server before write B began on another, and that B is in the cut. Then B passed its
// gate before the gate closed, and A had been applied by then. No server pins a view until every gate has closed, so A is
// in the cut too. Nothing has to be drained, and the pause does not grow with the number of regions.

const (
	longestGate = time.Second
	cutIdle     = time.Minute
	// maxCuts bounds the cuts of one reader on a server. The admins count as one.
	maxCuts = 16
	// A reader who has held up writes may not do so again for restFactor times as long.
	restFactor = 20
)

type cut struct {
	id     uint64
	reader string // empty for an admin
	tables map[string]bool
	gated  time.Time
	open   chan struct{}
	expiry *time.Timer

	mu   sync.Mutex
	pins map[uint64]*rows.View // by epoch; nil for a region whose pin is lost, or that came later
	over bool
}

// cuts holds a server's cuts, which are independent of each other.
type cuts struct {
	current atomic.Pointer[[]*cut] // replaced, never changed, so that writes take no lock

	stepping sync.Mutex
	resting  map[string]time.Time // by reader: until when
}

var errCutLost = region.Errorf(region.ErrConflict, "the cut was lost: a region has changed hands, or a server was slow")

func (cs *cuts) all() []*cut {
	if all := cs.current.Load(); all != nil {
		return *all
	}
	return nil
}

func (cs *cuts) find(id uint64) *cut {
	for _, c := range cs.all() {
		if c.id == id {
			return c
		}
	}
	return nil
}

func (cs *cuts) step(request *wire.CutRequest) error {
	cs.stepping.Lock()
	defer cs.stepping.Unlock()
	c := cs.find(request.GetId())
	switch step := request.GetStep(); {
	case c == nil && step == wire.CutRequest_STEP_GATE:
		return cs.gate(request)
	case c == nil || c.reader != request.GetReader():
		return errCutLost
	case step == wire.CutRequest_STEP_END:
		cs.beginRest(c)
		cs.current.Store(new(slices.DeleteFunc(slices.Clone(cs.all()), func(other *cut) bool { return other == c })))
		c.end()
	case step != wire.CutRequest_STEP_GATE:
		if !c.expiry.Reset(cutIdle) {
			return errCutLost
		}
		cs.beginRest(c)
		c.openGate()
	}
	return nil
}

func (cs *cuts) gate(request *wire.CutRequest) error {
	c := &cut{
		id: request.GetId(), reader: request.GetReader(), tables: map[string]bool{}, gated: time.Now(),
		open: make(chan struct{}), pins: map[uint64]*rows.View{},
	}
	if err := cs.admit(c.reader); err != nil {
		return err
	}
	for _, table := range request.GetTables() {
		c.tables[table] = true
	}
	end := &wire.CutRequest{Id: c.id, Reader: c.reader, Step: wire.CutRequest_STEP_END}
	c.expiry = time.AfterFunc(longestGate, func() { _ = cs.step(end) })
	cs.current.Store(new(append(slices.Clone(cs.all()), c)))
	return nil
}

// admit keeps somebody who may only read a table from shutting out its writers with one gate after another.
func (cs *cuts) admit(reader string) error {
	maps.DeleteFunc(cs.resting, func(_ string, until time.Time) bool { return !time.Now().Before(until) })
	_, tooSoon := cs.resting[reader]
	theirs := 0
	for _, c := range cs.all() {
		if c.reader == reader {
			theirs++
			tooSoon = tooSoon || reader != "" && !c.opened()
		}
	}
	switch {
	case theirs >= maxCuts:
		return region.Errorf(region.ErrConflict, "%d savepoints are being made, or were abandoned less than %v ago", maxCuts, cutIdle)
	case tooSoon:
		return region.Errorf(region.ErrConflict, "user %s has only just held up writes for another savepoint", reader)
	}
	return nil
}

// beginRest charges a reader for a gate that is about to open.
func (cs *cuts) beginRest(c *cut) {
	if c.reader == "" || c.opened() {
		return
	}
	if cs.resting == nil {
		cs.resting = map[string]time.Time{}
	}
	cs.resting[c.reader] = time.Now().Add(restFactor * time.Since(c.gated))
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

// beforeWrite waits at the gates, and pins the view that latest returns. If there is none, the region's pin is lost.
func (cs *cuts) beforeWrite(route region.Route, latest func() *rows.View) {
	for _, c := range cs.all() {
		if c.tables[route.Table] {
			<-c.open
			c.pin(route, latest())
		}
	}
}

// exclude keeps a region that is being opened out of every cut: its last owner may have written since.
func (cs *cuts) exclude(route region.Route) {
	for _, c := range cs.all() {
		if c.tables[route.Table] {
			c.pin(route, nil)
		}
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
	c := s.cuts.find(id)
	if c == nil || !c.tables[route.Table] || !c.opened() {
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
