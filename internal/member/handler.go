package member

import (
	"context"
	"strconv"
	"time"

	"github.com/rootmeta/rootmeta/internal/member/lease"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A Handler holds the state of a server's regions. Its first four methods are as package regionserver describes them.
type Handler interface {
	Open(context.Context, Assignment) error
	Close(context.Context, Release) error
	Prepare(ctx context.Context, current region.Route, retiring bool) error
	Measure(context.Context, region.Route) (Size, error)
	// Verify says why a region cannot be read, written or recovered, if it cannot.
	Verify(context.Context, region.Route, wire.Verify_Mode) error
	// Charged returns the work that a region has done since it was last asked, beyond one unit for each call.
	Charged(region.Route) float64
}

// A Kind is what sets a server of the row store apart from a user's program. No method but ProbeStore may block.
type Kind interface {
	// Lease says how a new incarnation keeps its lease.
	Lease(*wire.Incarnation) lease.Config
	// Lapsed returns for how long the holder of a lease has been unable to serve.
	Lapsed(*lease.Lease) time.Duration
	// Report adds to a heartbeat, and Configure is given the master's answer.
	Report(*wire.Report)
	Configure(*wire.PollResponse)
	// ProbeStore tries a read and a write, for up to [ProbeTimeout].
	ProbeStore(context.Context) error
}

// ProbeTimeout bounds one trial of the store.
const ProbeTimeout = 5 * time.Second

// Unwritable begins the message of a region that fails [Handler.Verify] only in that it takes no writes.
const Unwritable = "it cannot be written: "

// An Assignment is a region that this server is to own.
type Assignment struct {
	Route region.Route
	// Predecessors are the regions that were split or merged to make this one.
	Predecessors []region.Region
	// Reopened says, of a region with Predecessors, that it may have been opened, served and written to
	// before. If it has state of its own, that is newer than theirs.
	Reopened bool
	// FailedOver says that the region comes from a server that is gone, and did not hand it over.
	FailedOver bool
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

// Size is what a handler knows of a region.
type Size struct {
	Bytes, Rows uint64
	// SplitKey is a key that halves the region, or empty if there is none.
	SplitKey string
	// Cost, if it is above zero, stands in for the counted requests a second.
	Cost float64
}
