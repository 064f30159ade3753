package regionserver

import (
	"strings"
	"sync/atomic"
	"unique"

	"github.com/rootmeta/rootmeta/region"
)

// An owned is an open region. It fills just one cache line, which is all of it that a call reads.
type owned struct {
	keys       string // the start key, and then the end key
	id, epoch  uint64
	common     unique.Handle[region.Route] // the rest of the route, shared with its table's other regions
	startBytes uint32

	// gate is gateClosing, plus the running calls that found no seat.
	gate atomic.Uint32

	// The meter's.
	calls atomic.Uint32 // since it last looked
	oneIn atomic.Uint32 // how many calls go by for each that is counted; 0 while the region is idle
	next  *owned        // among those that have just become active
}

const gateClosing = 1 << 31

func newOwned(r region.Route) *owned {
	// The keys of a command share one allocation, which a single long-lived region would pin.
	var keys strings.Builder
	keys.Grow(len(r.Start) + len(r.End))
	keys.WriteString(r.Start)
	keys.WriteString(r.End)
	o := &owned{keys: keys.String(), startBytes: uint32(len(r.Start)), id: r.ID, epoch: r.Epoch}
	r.Range, r.ID, r.Epoch = region.Range{}, 0, 0
	o.common = unique.Make(r)
	return o
}

func (o *owned) route() region.Route {
	r := o.common.Value()
	r.Start, r.End, r.ID, r.Epoch = o.start(), o.end(), o.id, o.epoch
	return r
}

func (o *owned) table() string { return o.common.Value().Table }
func (o *owned) start() string { return o.keys[:o.startBytes] }
func (o *owned) end() string   { return o.keys[o.startBytes:] }

// shut refuses all later calls.
func (o *owned) shut() { o.gate.Or(gateClosing) }

func (o *owned) closing() bool { return o.gate.Load()&gateClosing != 0 }
