package member

import (
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/member/lease"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// A Call is one request inside an open region. That does not close until the call has left.
type Call struct {
	Route region.Route

	in      *incarnation
	region  *owned
	slot    *slot
	serial  uint32
	context *callContext
}

// Enter begins a call in the region that holds key, unless that is not open here. It makes no network call and
// waits for no lock. The caller must then check the lease, before its work and after it, and [Call.Leave].
func (m *Member) Enter(ctx context.Context, table, key string, c *Call) error {
	in := m.current.Load()
	if in == nil {
		return region.Errorf(region.ErrUnavailable, "the server has not yet joined the cluster")
	}
	o := in.regions.find(table, key)
	if o == nil {
		table = catalog.Canonical(table)
		if o = in.regions.find(table, key); o == nil {
			return in.notOwner(table, key)
		}
	}
	if err := m.caps.await(ctx, table); err != nil {
		return err
	}
	o.read(&c.Route) // First, so that its cache miss overlaps what follows.
	c.in, c.region = in, o
	c.slot, c.serial = in.running.enter(o)
	if o.closing() {
		c.Leave()
		return in.notOwner(table, key)
	}
	return nil
}

// Leave ends the call.
func (c *Call) Leave() { c.in.running.leave(c.region, c.slot) }

// Lease returns that of the incarnation which the call has entered.
func (c *Call) Lease() *lease.Lease { return c.in.lease }

// Count adds the call to its region's load.
func (c *Call) Count(key string) { c.in.meter.count(c.region, c.serial, key) }

// Context returns a context that also ends when the region's close has waited out its grace, or for a stream
// as soon as that begins.
func (c *Call) Context(parent context.Context, stream bool) context.Context {
	inner := c.slot.newCallContext()
	inner.Context, inner.cutoffs, inner.region, inner.stream = parent, &c.in.running.cutoffs, c.region, stream
	c.context = inner
	return inner
}

// Canceled reports whether the close of the region has ended the call's [Call.Context].
func (c *Call) Canceled() bool { return c.context.canceled() }

// Refusal returns the error of a call that has not begun, for want of a lease.
func (c *Call) Refusal(key string, cause error) error {
	if c.in.lease.Revoked() {
		return c.in.notOwner(c.Route.Table, key)
	}
	return rpc.Portable(region.Errorf(region.ErrUnavailable, "%s cannot serve %s: %v", c.in.member.config.Endpoint, c.Route.Name(), cause))
}

// Doubt returns the error of a call that has done its work, and then found itself without a lease.
func (c *Call) Doubt(cause error) error {
	server := c.in.member.config.Endpoint
	return rpc.Portable(region.Errorf(region.ErrUnknownOutcome, "%s lost its lease during a call to %s: %v", server, c.Route.Table, cause))
}

func (in *incarnation) notOwner(table, key string) error {
	refusal := &region.Error{
		Kind:    region.ErrStaleRoute,
		Message: in.member.config.Endpoint + " does not own key " + region.FormatKey(table, key) + " of " + region.Escape(table),
		Newer:   in.successors(table, key),
	}
	if r, known := latest(&in.handedOn, table, key); known && r.Server != in.member.config.Endpoint {
		refusal.Message += "; it went to " + r.Server
		refusal.Newer = slices.Insert(refusal.Newer, 0, r)
	}
	return rpc.Portable(refusal)
}
