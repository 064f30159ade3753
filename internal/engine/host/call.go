package host

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// An Owner knows which regions a server owns. Package owner has the real one.
type Owner interface {
	Enter(ctx context.Context, table, key string) (member.Call, error)
	Leave(context.Context, member.Call) error
	// Rate returns a region's requests a second.
	Rate(region.Route) float64
	// Suspect says that a write or a recovery has failed, or has outlasted its caller.
	Suspect()
	// CheckStore reads the store, and fails unless that still holds the cluster.
	CheckStore(context.Context) error
	// Emptied returns an error if the latest such check, of which there is one every few seconds, found the cluster gone.
	Emptied() error
}

// A Call is a request that has been let into its region. That does not close until the call has left.
type Call struct {
	member.Call
	owner Owner
}

// Enter lets a request in, if this server owns the target's key at just that epoch.
func (h *Host) Enter(ctx context.Context, t *wire.Target) (Call, error) {
	entered, err := h.owner.Enter(ctx, t.GetTable(), string(t.GetKey()))
	call := Call{entered, h.owner}
	if err != nil || call.Route.Epoch == t.GetEpoch() {
		return call, err
	}
	stale := &region.Error{Kind: region.ErrStaleRoute, Message: "the route is out of date: the key is in " + call.Route.String()}
	if call.Route.Epoch > t.GetEpoch() {
		stale.Newer = []region.Route{call.Route}
	}
	return call, rpc.Repeatable(call.Leave(ctx, stale))
}

// Leave ends a call whose work has ended with err, and returns what to tell the caller. That is
// [region.ErrUnknownOutcome] if the server may have lost the region meanwhile.
func (c *Call) Leave(ctx context.Context, err error) error {
	if err != nil && errors.Is(err, region.ErrUnknownOutcome) {
		c.owner.Suspect()
	}
	if lost := c.owner.Leave(ctx, c.Call); lost != nil {
		return lost
	}
	return err
}

// Rate returns a region's requests a second.
func (h *Host) Rate(route region.Route) float64 { return h.owner.Rate(route) }

// Observe runs a request that changes nothing, and so is always safe to try again, between Enter and Leave.
func (h *Host) Observe(ctx context.Context, t *wire.Target, read func(region.Route) error) error {
	call, err := h.Enter(ctx, t)
	if err != nil {
		return err
	}
	return rpc.Repeatable(call.Leave(ctx, read(call.Route)))
}
