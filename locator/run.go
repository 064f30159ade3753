package locator

import (
	"encoding/binary"
	"math/bits"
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

// A pair holds two routes of a run, since one alone would be padded. Their regions are fixed.
type pair struct {
	assignments [2]atomic.Uint64
	ids         [2]uint32
}

// An entry is a route on its way into a run.
type entry struct {
	region.Range
	id, epoch uint64
	owner     *numbered
	standing  standing
}

// newRun returns a leaf for entries that are in order and do not overlap. It copies their keys.
//
// A route ends where the next starts, unless a gap follows. The text has the start keys, then the last end
// key. If there are gaps, their end keys come before that one, behind a list of where each stops.
func newRun(entries []entry, o *owners) *node {
	run, last := allocateRun(len(entries)), len(entries)-1
	run.owners, run.count = o, uint32(len(entries))
	size := len(entries[last].End)
	for i := range entries {
		e, p := &entries[i], &run.pairs[i/2]
		p.ids[i%2] = uint32(e.id)
		p.assignments[i%2].Store(uint64(o.pack(e)))
		run.offsets[i+1] = run.offsets[i] + uint32(len(e.Start))
		if size += len(e.Start); i < last && e.End != entries[i+1].Start {
			run.gaps, size = run.gaps|1<<i, size+stopBytes+len(e.End)
		}
	}
	var text strings.Builder
	text.Grow(size)
	for i := range entries {
		text.WriteString(entries[i].Start)
	}
	stop := text.Len() + stopBytes*bits.OnesCount32(run.gaps)
	for gaps := run.gaps; gaps != 0; gaps &= gaps - 1 {
		stop += len(entries[bits.TrailingZeros32(gaps)].End)
		text.Write(binary.LittleEndian.AppendUint32(make([]byte, 0, stopBytes), uint32(stop)))
	}
	for gaps := run.gaps | 1<<last; gaps != 0; gaps &= gaps - 1 {
		text.WriteString(entries[bits.TrailingZeros32(gaps)].End)
	}
	run.text = text.String()
	run.heads.Index(run, len(entries))
	return run
}

const stopBytes = 4

// allocateRun puts a run and its routes in one block, so that a hit in a large cache misses the TLB
// once and not twice. Each of these sizes just fills one of the allocator's classes.
func allocateRun(n int) *node {
	switch n = (n + 1) / 2; {
	case n <= 2:
		return withPairs(func(room *[2]pair) []pair { return room[:n] })
	case n <= 5:
		return withPairs(func(room *[5]pair) []pair { return room[:n] })
	case n <= 10:
		return withPairs(func(room *[10]pair) []pair { return room[:n] })
	default:
		return withPairs(func(room *[fanout / 2]pair) []pair { return room[:n] })
	}
}

func withPairs[Array any](slice func(*Array) []pair) *node {
	block := new(struct {
		node
		room Array
	})
	block.pairs = slice(&block.room)
	return &block.node
}

func (n *node) assignment(i int) *atomic.Uint64 { return &n.pairs[i>>1].assignments[i&1] }

// joined reports whether a run's route ends where its next one starts.
func (n *node) joined(i int) bool { return i+1 < n.len() && n.gaps>>(uint(i)%fanout)&1 == 0 }

func (n *node) end(i int) string {
	if n.joined(i) {
		return n.Key(i + 1)
	}
	stops, before := n.text[n.offsets[n.count]:], bits.OnesCount32(n.gaps&(1<<i-1))
	stop := func(gap int) int { return int(binary.LittleEndian.Uint32([]byte(stops[stopBytes*gap:][:stopBytes]))) }
	from, to := int(n.offsets[n.count])+stopBytes*bits.OnesCount32(n.gaps), len(n.text)
	if before > 0 {
		from = stop(before - 1)
	}
	if i+1 < n.len() {
		to = stop(before)
	}
	return n.text[from:to]
}

// keys returns the range of a run's route.
func (n *node) keys(i int) region.Range { return region.Range{Start: n.Key(i), End: n.end(i)} }

// entry returns a run's route.
func (n *node) entry(i int) entry {
	a := assignment(n.assignment(i).Load())
	o, epoch := n.owners.unpack(a)
	return entry{Range: n.keys(i), id: o.idHigh | uint64(n.pairs[i>>1].ids[i&1]), epoch: epoch, owner: o, standing: a.standing()}
}

// covers reports whether key is in the route that floor chose for it. It reads a key only at the
// edge of a gap.
func (n *node) covers(i int, key string) bool {
	if i == 0 && key < n.Key(0) {
		return false
	} else if n.joined(i) {
		return true
	}
	end := n.end(i)
	return end == "" || key < end
}

// read fills in a run's route without a lock.
func (n *node) read(i int, table string, r *region.Route) standing {
	a := assignment(n.assignment(i).Load())
	o, epoch := n.owners.unpack(a)
	r.Table, r.UID, r.Start, r.End, r.ID = table, o.uid, n.Key(i), n.end(i), o.idHigh|uint64(n.pairs[i>>1].ids[i&1])
	r.Group, r.Server, r.StartCode, r.Endpoint, r.Epoch = o.group, o.server, o.startCode, o.endpoint, epoch
	if !n.used.Load() { // Storing every time would bounce the line between cores.
		n.used.Store(true)
	}
	return a.standing()
}
