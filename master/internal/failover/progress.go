package failover

import (
	"slices"

	"github.com/rootmeta/rootmeta/master/internal/servers"
)

// progress has the levels of the index that no longer name a dead server, and those that could not be read whole.
type progress struct{ cleared, blocked [levels]bool }

// list returns the servers that keep accepts, given how far their failover has come.
func (r *Reconciler) list(keep func(servers.Snapshot, progress) bool) []servers.Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.roster.List(func(s servers.Snapshot) bool { return keep(s, r.progress[s.StartCode]) })
}

// advance notes how a pass over a level went, and reports whether nothing names the server any more.
func (r *Reconciler) advance(s servers.Snapshot, level int, cleared, blocked bool) (finished bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.progress[s.StartCode]
	p.cleared[level], p.blocked[level] = cleared, blocked
	r.progress[s.StartCode] = p
	return !slices.Contains(p.cleared[:], false)
}

func (p progress) isBlocked() bool { return slices.Contains(p.blocked[:], true) }

func (p progress) isPending() bool {
	for level := range levels {
		if !p.cleared[level] && !p.blocked[level] {
			return true
		}
	}
	return false
}

// Recovering reports whether a dead server's regions are being reassigned, with no damage in the way.
func (r *Reconciler) Recovering() bool {
	return len(r.list(func(s servers.Snapshot, p progress) bool { return s.Dead() && !p.isBlocked() })) > 0
}

// Settled reports whether every row of the built-in group that can be read names a live server, or has failed to open.
func (r *Reconciler) Settled() bool {
	blocked := false
	unsettled := r.list(func(s servers.Snapshot, p progress) bool {
		blocked = blocked || p.isBlocked()
		return s.Group == "" && (s.Dead() && p.isPending() || !s.Dead() && !s.Polled)
	})
	for _, table := range r.state.Unassigned.All() {
		if table.GetGroup() == "" && len(table.GetReasons()) == 0 && !blocked {
			return false
		}
	}
	return len(unsettled) == 0
}
