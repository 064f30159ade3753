// Package coord tells every node where -ROOT- is, who leads, and which nodes are present.
// [ZooKeeper] does so for a cluster, and [Embedded] for one process.
//
// Nothing here is a fence or a lease. A view may be out of date, and two masters may each believe
// for a while that they were elected; the store settles who may write.
package coord

import (
	"context"

	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// A Coordinator is one process's session. Its methods are safe for concurrent use.
type Coordinator interface {
	// View returns what was last seen, without I/O, and a channel that closes at the next change.
	// The caller must not modify the view's members.
	View() (View, <-chan struct{})
	// Register lists a member until Close, across sessions. It takes the place of an earlier incarnation
	// with the same role and address. The view shows the member when it returns.
	Register(ctx context.Context, m Member) error
	// Campaign blocks until server is elected; ctx bounds only that wait. Then lost closes when
	// another is seen to lead, when the lead is seen empty, or after resign. Being cut off is not
	// a loss. A session runs one campaign at a time.
	Campaign(ctx context.Context, server string) (lost <-chan struct{}, resign func(), err error)
	// Depose has this session's campaign take the lead from a master, if that still has it. It does not wait, and is tried once.
	Depose(server string)
	// SetRoot publishes a pointer, unless one of the same or a higher epoch is there. The view
	// shows that epoch, or a higher one, when it returns.
	SetRoot(ctx context.Context, p root.Pointer) error
	// Close ends the session, and with it the registrations and the campaign.
	Close() error
}

// The roles of a [Member]. A standby's is RoleMaster too.
const (
	RoleMaster       = "master"
	RoleRegionServer = "regionserver"
)

// A Member is a running master or built-in region server.
type Member struct {
	Role    string `json:"role"`
	Server  string `json:"server"`
	Group   string `json:"group,omitempty"`
	Zone    string `json:"zone,omitempty"`
	HTTP    string `json:"http,omitempty"`
	Version string `json:"version,omitempty"`
	// Format is that of the store which it writes. A node of format 1 gives none.
	Format uint64 `json:"format,omitempty"`
}

func errClosed() error {
	return region.Errorf(region.ErrUnavailable, "the session with the coordinator is closed")
}

func errCampaigning() error {
	return region.Errorf(region.ErrInvalid, "this session is campaigning already")
}
