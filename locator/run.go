package locator

import (
	"strings"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/region"
)

// A standing says how far the cache believes a route.
type standing uint8

const (
	absent  standing = iota
	refused          // evicted; only its epoch is kept, for the next lookup to carry
	doubted          // to be looked up again, and still used if that fails
	trusted
)

// An owner is what many routes have in common. The standing is part of it, so that one store
// changes both.
type owner struct {
	uid, group, server, endpoint string
	startCode                    uint64
	standing                     standing
}

// A slot holds one route of a run. Its region is fixed. Its assignment changes in place, so that
// a move, a failover or a refusal copies nothing.
type slot struct {
	owner atomic.Pointer[owner] // nil during a change
	epoch atomic.Uint64         // never falls
	id    uint64
	// The end key is text[endFrom:endTo]: the next start key, unless a gap follows.
	endFrom, endTo uint32
}

// assign changes the slot. A reader that sees the same epoch before and after it loads the owner
// has a pair that belongs together.
func (s *slot) assign(o *owner, epoch uint64) {
	s.owner.Store(nil)
	s.epoch.Store(epoch)
	s.owner.Store(o)
}

// An entry is a route on its way into a run.
type entry struct {
	region.Range
	id, epoch uint64
	owner     *owner
}

// newRun returns a leaf for entries that are in order and do not overlap. It copies their keys.
func newRun(entries []entry) *node {
	run := allocateRun(len(entries))
	gapAfter := func(i int) bool { return i == len(entries)-1 || entries[i].End != entries[i+1].Start }
	size := 0
	for i := range entries {
		size += len(entries[i].Start)
		if gapAfter(i) {
			size += len(entries[i].End)
		}
	}
	var text strings.Builder
	text.Grow(size)
	for i := range entries {
		text.WriteString(entries[i].Start)
		run.offsets[i+1] = uint32(text.Len())
	}
	for i := range entries {
		e, s := &entries[i], &run.slots[i]
		s.id = e.id
		s.epoch.Store(e.epoch)
		s.owner.Store(e.owner)
		if gapAfter(i) {
			s.endFrom = uint32(text.Len())
			text.WriteString(e.End)
			s.endTo = uint32(text.Len())
		} else {
			s.endFrom, s.endTo = run.offsets[i+1], run.offsets[i+2]
		}
	}
	run.text = text.String()
	run.heads.Index(run, len(entries))
	return run
}

// allocateRun puts a run and its slots in one block, so that a hit in a large cache misses the TLB
// once and not twice. Each of these sizes just fills one of the allocator's classes.
func allocateRun(n int) *node {
	switch {
	case n <= 4:
		return withSlots(func(room *[4]slot) []slot { return room[:n] })
	case n <= 8:
		return withSlots(func(room *[8]slot) []slot { return room[:n] })
	case n <= 16:
		return withSlots(func(room *[16]slot) []slot { return room[:n] })
	case n <= 20:
		return withSlots(func(room *[20]slot) []slot { return room[:n] })
	case n <= 24:
		return withSlots(func(room *[24]slot) []slot { return room[:n] })
	case n <= 28:
		return withSlots(func(room *[28]slot) []slot { return room[:n] })
	default:
		return withSlots(func(room *[fanout]slot) []slot { return room[:n] })
	}
}

func withSlots[Array any](slice func(*Array) []slot) *node {
	block := new(struct {
		node
		room Array
	})
	block.slots = slice(&block.room)
	return &block.node
}

// keys returns the range of a run's route.
func (n *node) keys(i int) region.Range {
	return region.Range{Start: n.Key(i), End: n.text[n.slots[i].endFrom:n.slots[i].endTo]}
}

// entry returns a run's route. The caller holds the cache's lock.
func (n *node) entry(i int) entry {
	s := &n.slots[i]
	return entry{Range: n.keys(i), id: s.id, epoch: s.epoch.Load(), owner: s.owner.Load()}
}

// covers reports whether key is in the route that floor chose for it. It reads a key only at the
// edge of a gap.
func (n *node) covers(i int, key string) bool {
	if i == 0 && key < n.Key(0) {
		return false
	}
	s := &n.slots[i]
	joined := i+1 < len(n.slots) && s.endFrom == n.offsets[i+1]
	return joined || s.endFrom == s.endTo || key < n.text[s.endFrom:s.endTo]
}

// read fills in a run's route without a lock. It returns absent if the slot is being changed.
func (n *node) read(i int, table string, r *region.Route) standing {
	s := &n.slots[i]
	epoch := s.epoch.Load()
	o := s.owner.Load()
	if o == nil || s.epoch.Load() != epoch {
		return absent
	}
	r.Table, r.UID, r.Start, r.End, r.ID = table, o.uid, n.Key(i), n.text[s.endFrom:s.endTo], s.id
	r.Group, r.Server, r.StartCode, r.Endpoint, r.Epoch = o.group, o.server, o.startCode, o.endpoint, epoch
	if !n.used.Load() { // Storing every time would bounce the line between cores.
		n.used.Store(true)
	}
	return o.standing
}
