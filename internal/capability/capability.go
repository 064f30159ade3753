// Package capability names what a region server can do beyond the first release, and gives the
// built-in handler the means to say so without a place in the API of package regionserver.
//
// A released server ends its incarnation on a command that it does not know, and users have that code
// in their programs. So the master sends a new command only to a server that has named its capability.
package capability

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A Builtin is a regionserver.Handler that keeps its regions in the cluster's store.
type Builtin interface {
	// UseCommitIntervals is given milliseconds by table, as the master has them.
	UseCommitIntervals(map[string]uint32)
	// Verify says why a region cannot be read, written or recovered, if it cannot.
	Verify(context.Context, region.Route, wire.Verify_Mode) error
	// Released returns, once each, the retired shards of which a region has ceased to need some chunks.
	Released() []string
	// Charged returns the work that a region has done since it was last asked, beyond one unit for each call.
	Charged(region.Route) float64
	Vitals() Vitals
}

// ProbeTimeout bounds one trial of the store.
const ProbeTimeout = 5 * time.Second

// Vitals are a built-in server's own dealings with the store.
type Vitals interface {
	// Joined begins an incarnation, and Look renews its lease.
	Joined(startCode uint64)
	Look(context.Context) error
	// Trouble says why the store cannot be read or written, as far as is known. Probe finds out.
	Trouble() error
	Probe(context.Context) error
	// StartCode is the latest incarnation's, and Readable says whether its last look was answered.
	StartCode() uint64
	Readable() bool
	Dead() bool
}

// Unwritable begins the message of a region that fails [Builtin.Verify] only in that it takes no writes.
const Unwritable = "it cannot be written: "
