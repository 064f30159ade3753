package failover

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// placeable reports whether a table is still listed as having unassigned regions, and its group has servers.
func (r *Reconciler) placeable(table *wire.Vacancy) bool {
	return r.state.Unassigned.Has(state.TableKey(table.GetUid())) && len(r.roster.Candidates(table.GetGroup())) > 0
}

// assign makes one pass over a table's unassigned regions, and reports whether there is no more to do for now.
func (r *Reconciler) assign(ctx context.Context, table *wire.Vacancy) bool {
	if !r.placeable(table) {
		return true
	}
	l := systable.RowsOf(table.GetTable(), region.Range{}, 0)
	_, _ = r.reassignAll(ctx, l, "it had no server") // What counts is what is left.

	// Under the table's lock, no change can be about to add another.
	release, ok := r.locks.TryAcquire(keylock.On(table.GetTable()))
	if !ok {
		return false
	}
	defer release()
	l.Limit = 1
	left, err := r.tables.FirstPage(ctx, l)
	return err == nil && len(left) == 0 && r.state.Commit(r.state.Unassigned.Delete(state.TableKey(table.GetUid()))) == nil
}
