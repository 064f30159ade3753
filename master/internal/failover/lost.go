package failover

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

const (
	reasonGone = "its server is gone"
	maxSpans   = 4 // at once
)

// lost lists the servers that are gone, and that a level may still name.
func (r *Reconciler) lost(level int) []servers.Snapshot {
	return r.list(func(s servers.Snapshot, p progress) bool { return s.Gone() && !p.cleared[level] })
}

// A search is how far the passes over a level have come.
type search struct {
	startCodes []uint64
	left       []region.Range // the parts of the index that may still name those
}

// clear makes one pass over what is left of a level, and reports whether it no longer names the servers that were lost.
func (r *Reconciler) clear(ctx context.Context, level int, s *search) bool {
	lost, l := r.lost(level), systable.Listing{Index: systable.Indexes[level]}
	if len(lost) == 0 {
		return true
	}
	for _, s := range lost {
		l.StartCodes = append(l.StartCodes, s.StartCode)
	}
	if slices.Sort(l.StartCodes); !slices.Equal(l.StartCodes, s.startCodes) {
		*s = search{l.StartCodes, r.tables.Spans(ctx, l.Index)}
	}
	// A procedure that opened a region there may yet write its row, behind the pass.
	awaited := r.procedures.Assigning(l)
	missed, err := r.reassignSpans(ctx, l, s.left)
	if !awaited {
		s.left = missed
	}
	clean := len(s.left) == 0
	for _, s := range lost {
		if r.advance(s, level, clean, errors.Is(err, region.ErrDamaged) || systable.IsUnopened(err)) && r.roster.Forget(s.Server) == nil {
			r.mu.Lock()
			delete(r.progress, s.StartCode)
			r.mu.Unlock()
		}
	}
	return clean
}

// reassignSpans goes through parts of a listing side by side, and returns those that need another pass.
func (r *Reconciler) reassignSpans(ctx context.Context, l systable.Listing, spans []region.Range) (missed []region.Range, unread error) {
	var group errgroup.Group
	group.SetLimit(maxSpans)
	clean, errs := make([]bool, len(spans)), make([]error, len(spans))
	for i, span := range spans {
		group.Go(func() error {
			clean[i], errs[i] = r.reassignAll(ctx, systable.Listing{Index: l.Index, Span: span, StartCodes: l.StartCodes}, reasonGone)
			return nil
		})
	}
	_ = group.Wait() // Each has its own error.
	for i, span := range spans {
		if !clean[i] {
			missed = append(missed, span)
		}
	}
	return missed, errors.Join(errs...)
}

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
