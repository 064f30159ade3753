package failover

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

const reasonGone = "its server is gone"

// lost lists the servers that are gone, and that a level may still name.
func (r *Reconciler) lost(level int) []servers.Snapshot {
	return r.list(func(s servers.Snapshot, p progress) bool { return s.Gone() && !p.cleared[level] })
}

// clear makes one pass over a level, and reports whether it no longer names the servers that were lost.
func (r *Reconciler) clear(ctx context.Context, level int) bool {
	lost, l := r.lost(level), systable.Listing{Index: systable.Indexes[level]}
	if len(lost) == 0 {
		return true
	}
	for _, s := range lost {
		l.StartCodes = append(l.StartCodes, s.StartCode)
	}
	// A procedure that opened a region there may yet write its row, behind the pass.
	awaited := r.procedures.Assigning(l)
	clean, err := r.reassignAll(ctx, l, reasonGone)
	clean = clean && !awaited
	for _, s := range lost {
		if r.advance(s, level, clean, errors.Is(err, region.ErrDamaged)) && r.roster.Forget(s.Server) == nil {
			r.mu.Lock()
			delete(r.progress, s.StartCode)
			r.mu.Unlock()
		}
	}
	return clean
}
