package member

import (
	"strings"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/region"
)

// An owned is an open region. It fills just one cache line, which is all of it that a call reads.
type owned struct {
	keys       string // the start key, and then the end key
	id, epoch  uint64
	common     *common
	startBytes uint32

	// gate is gateClosing and gateCanceled, plus the running calls that found no slot.
	gate atomic.Uint32

	// The meter's.
	calls atomic.Uint32 // since it last looked
	oneIn atomic.Uint32 // how many calls go by for each that is counted; 0 while the region is idle
	next  *owned        // among those that have just become active
}

const (
	gateClosing  = 1 << 31
	gateCanceled = 1 << 30 // The contexts of its calls have been cancelled.
)

// common is the part of a route that a server's regions of one table share.
type common struct {
	table, uid, group, server, endpoint string
	startCode                           uint64
}

// newOwned shares what it can with a sibling, which may be nil.
func newOwned(r region.Route, sibling *owned) *owned {
	// The keys of a command share one allocation, which a single long-lived region would pin.
	var keys strings.Builder
	keys.Grow(len(r.Start) + len(r.End))
	keys.WriteString(r.Start)
	keys.WriteString(r.End)
	o := &owned{keys: keys.String(), startBytes: uint32(len(r.Start)), id: r.ID, epoch: r.Epoch}
	if c := (common{r.Table, r.UID, r.Group, r.Server, r.Endpoint, r.StartCode}); sibling != nil && *sibling.common == c {
		o.common = sibling.common
	} else {
		o.common = new(c)
	}
	return o
}

// read fills in r. Returning a route would copy it twice more, which shows in the cost of a call.
func (o *owned) read(r *region.Route) {
	c := o.common
	r.Table, r.UID, r.Group, r.Server, r.Endpoint, r.StartCode = c.table, c.uid, c.group, c.server, c.endpoint, c.startCode
	r.Start, r.End, r.ID, r.Epoch = o.start(), o.end(), o.id, o.epoch
}

func (o *owned) route() (r region.Route) {
	o.read(&r)
	return r
}

func (o *owned) table() string { return o.common.table }
func (o *owned) start() string { return o.keys[:o.startBytes] }
func (o *owned) end() string   { return o.keys[o.startBytes:] }

// shut refuses all later calls.
func (o *owned) shut() { o.gate.Or(gateClosing) }

func (o *owned) closing() bool { return o.gate.Load()&gateClosing != 0 }
