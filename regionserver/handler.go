package regionserver

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/region"
)

// A Handler takes up and lets go of regions. Its methods are called side by side for different
// regions, and never for two that overlap. Their context is cancelled after
// [Config.HandlerTimeout], and may be once they have returned.
type Handler interface {
	// Open takes up a region. By then nobody else can serve its keys: whoever had them has let go,
	// or has no lease left, and had a lower epoch. Clients learn of the route once Open succeeds.
	//
	// If it fails, panics or runs out of time, the region is never served and the master tries
	// again, elsewhere if it can. An Open that returns nil too late gets a Close, as [Lost].
	Open(context.Context, Assignment) error
	// Close runs once for each successful Open, after running calls have ended. An error or a panic
	// is logged, and the region counts as closed. If it runs out of time, the master declares the
	// whole server dead, which is the only safe way left to give the keys to another.
	Close(context.Context, Release) error
}

// A Preparer is a [Handler] that can do the slow part of a change while the region still serves.
type Preparer interface {
	// Prepare says that current, which may be served here or elsewhere, is likely to move here, or
	// if retiring is set to be split or merged. It promises nothing: no Open need follow.
	Prepare(ctx context.Context, current region.Route, retiring bool) error
}

// A Measurer is a [Handler] that knows how large its regions are. Without one, regions are split
// and balanced by their counted requests alone.
type Measurer interface {
	// Measure is called up to twice a second for a busy region, so it should be cheap. It may run
	// beside the region's calls, and beside or just after its Close.
	Measure(context.Context, region.Route) (Size, error)
}

// An Assignment is a region that this server is to own: its Route, and the Predecessors that were split or
// merged to make it. Reopened says that it may have been opened and written to since then.
// FailedOver says that it comes from a server that is gone, and did not hand it over.
type Assignment = member.Assignment

// A Release is a region that this server no longer owns: its Route, and the Reason.
type Release = member.Release

// A Reason says why a region is closed.
type Reason = member.Reason

// The reasons for a [Release].
const (
	Moving   = member.Moving   // It will be opened again, after Close has returned.
	Retiring = member.Retiring // It is being split or merged. Its successors open after Close has returned.
	Dropped  = member.Dropped  // Its table is being dropped.
	Lost     = member.Lost     // Nobody is waiting for Close: a successor may already exist.
)

// Size is what a [Measurer] knows of a region: its Bytes and Rows, a SplitKey that halves it, and
// a Cost that, if it is above zero, stands in for the counted requests a second.
type Size = member.Size
