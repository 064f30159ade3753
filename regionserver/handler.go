package regionserver

import (
	"context"
	"strconv"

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

// An Assignment is a region that this server is to own.
type Assignment struct {
	Route region.Route
	// Predecessors are the regions that were split or merged to make this one.
	Predecessors []region.Region
	// Reopened says, of a region with Predecessors, that it may have been opened, served and written to
	// before. If it has state of its own, that is newer than theirs.
	Reopened bool
}

// A Release is a region that this server no longer owns.
type Release struct {
	Route  region.Route
	Reason Reason
}

// A Reason says why a region is closed.
type Reason int

// The reasons for a [Release].
const (
	// Moving says that the region will be opened again, after Close has returned.
	Moving Reason = iota
	// Retiring says that the region is being split or merged. Its successors open after Close has returned.
	Retiring
	// Dropped says that the region's table is being dropped.
	Dropped
	// Lost says that nobody is waiting for Close: a successor may already exist.
	Lost
)

// String returns the reason in lower case.
func (r Reason) String() string {
	if r < Moving || r > Lost {
		return "reason " + strconv.Itoa(int(r))
	}
	return [...]string{"moving", "retiring", "dropped", "lost"}[r]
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

// Size is what a [Measurer] knows of a region.
type Size struct {
	Bytes, Rows uint64
	// SplitKey is a key that halves the region, or empty if there is none.
	SplitKey string
	// Cost, if it is above zero, stands in for the counted requests a second.
	Cost float64
}
