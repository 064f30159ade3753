package coord

import (
	"cmp"
	"slices"
	"sync"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/root"
)

// A View is the cluster as a session last saw it.
type View struct {
	// Root is zero until -ROOT- is first assigned.
	Root root.Pointer
	// Master is empty if none is elected.
	Master string
	// Members are in order of role and then of address.
	Members []Member
	// Connected is false while the session is cut off. The other fields then keep their last values.
	Connected bool
}

// Masters returns the addresses of the master and the standbys, in order.
func (v View) Masters() []string { return v.addresses(RoleMaster) }

// IndexServers returns, in order, the addresses of the region servers that are in no group. Only they hold or follow the index.
func (v View) IndexServers() []string { return v.addresses(RoleRegionServer) }

func (v View) addresses(role string) (servers []string) {
	for _, m := range v.Members {
		if m.Role == role && m.Group == "" {
			servers = append(servers, m.Server)
		}
	}
	return servers
}

// Zones returns those of the built-in region servers that have one, by address.
func (v View) Zones() map[string]string {
	zones := map[string]string{}
	for _, m := range v.Members {
		if m.Role == RoleRegionServer && m.Group == "" && m.Zone != "" {
			zones[m.Server] = m.Zone
		}
	}
	return zones
}

// Cluster returns the view as a gateway reports it.
func (v View) Cluster() *wire.ClusterResponse {
	info := &wire.ClusterResponse{Master: v.Master, Masters: v.Masters(), RegionServers: v.IndexServers(), Zones: v.Zones()}
	if v.Root.Server != "" {
		info.Root = rpc.WireRoute(v.Root.Route())
	}
	return info
}

func (v View) equal(other View) bool {
	return v.Root == other.Root && v.Master == other.Master && v.Connected == other.Connected && slices.Equal(v.Members, other.Members)
}

func compareMembers(a, b Member) int {
	return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Server, b.Server))
}

// A board shows the latest view. The zero value shows an empty one.
type board struct {
	mu      sync.Mutex
	view    View
	changed wait.Signal
}

func (b *board) read() (View, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.view, b.changed.Next()
}

// update wakes the readers only if edit changed something.
func (b *board) update(edit func(*View)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.view
	edit(&b.view)
	if !b.view.equal(before) {
		b.changed.Notify()
	}
}
