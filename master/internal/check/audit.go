package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// An audit compares one table's rows with one another, with the servers and with the store.
type audit struct {
	*Checker
	verifier *verifier
	name     string
	// patient makes it end with errRecovering on a row that failover will mend.
	patient bool

	entry    catalog.Entry // zero if the catalog has no such table
	written  map[string]bool
	unserved map[uint64]bool // by epoch
	coverage meta.Coverage
	faults   []*wire.Fault
}

func (a *audit) fault(kind, name, format string, args ...any) {
	if len(a.faults) <= maxFaults {
		a.faults = append(a.faults, &wire.Fault{Fault: kind, Table: a.name, Region: name, Detail: wording.Printable(fmt.Sprintf(format, args...))})
	}
}

// runLocked holds the table's lock, unless a failover wants that.
func (a *audit) runLocked(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	lock := keylock.On(a.name)
	if a.patient {
		lock.Yielding(func() { cancel(errRecovering) })
	}
	release, err := a.locks.Acquire(ctx, lock)
	if err != nil {
		return err
	}
	defer release()
	err = a.run(ctx)
	return cmp.Or(context.Cause(ctx), err)
}

func (a *audit) run(ctx context.Context) error {
	if err := a.loadEntry(ctx); err != nil {
		return err
	}
	if a.entry.State == catalog.Restoring { // Its empty regions are made only when it is committed.
		return nil
	}
	compared, atEnd := "", false // The servers have been asked about the keys before compared.
	for page, err := range a.tables.Pages(ctx, systable.RowsOf(a.name, region.Range{})) {
		if err == nil {
			err = a.checkRows(page)
		}
		if err != nil {
			return err
		}
		keys := region.Range{Start: min(compared, page[0].Start), End: tiling.Extent(page).End}
		if err := errors.Join(a.checkServers(ctx, page, keys), a.checkShards(ctx, page)); err != nil {
			return err
		}
		compared, atEnd = keys.End, keys.End == ""
		job.Of(ctx).Update(func(status *wire.Job) { status.Progress += uint64(len(page)) })
	}
	if flaw, found := a.coverage.End(); found && a.entry.UID != "" {
		a.flaw(flaw, "")
	}
	if !atEnd {
		if err := a.checkServers(ctx, nil, region.Range{Start: compared}); err != nil {
			return err
		}
	}
	return a.checkLeftovers(ctx)
}

func (a *audit) loadEntry(ctx context.Context) (err error) {
	if region.IsSystem(a.name) {
		a.entry, err = a.tables.Table(ctx, a.name)
	} else if a.entry, _, err = a.tables.Entry(ctx, a.name); a.entry.IsView() {
		a.entry = catalog.Entry{}
	}
	if err == nil && a.entry.UID != "" {
		a.written, err = shard.Written(ctx, a.store, a.entry.UID)
	}
	return err
}

func (a *audit) flaw(flaw meta.Flaw, name string) {
	keys := wording.Range(a.name, flaw.Range)
	if flaw.Overlap {
		a.fault("overlap", name, "more than one region covers %s", keys)
	} else {
		a.fault("hole", name, "no region covers %s", keys)
	}
}

func (a *audit) checkRows(rows []region.Route) error {
	for _, row := range rows {
		if flaw, found := a.coverage.Add(row.Range); found && a.entry.UID != "" {
			a.flaw(flaw, row.Name())
		}
		switch {
		case row.UID != a.entry.UID:
			a.fault("orphan", row.Name(), "the catalog has no table with uid %s", row.UID)
		case a.roster.IsLive(row.StartCode):
		case row.Server == "":
			why, queued := a.placer.WhyUnassigned(row)
			if a.patient && queued {
				return errRecovering
			}
			a.fault("unassigned", row.Name(), "%s", why)
		case a.patient:
			return errRecovering
		default:
			a.fault("not_served", row.Name(), "its server %s is dead", region.Escape(row.Server))
		}
	}
	return nil
}

// checkServers compares rows with what every server says that it serves of their keys.
func (a *audit) checkServers(ctx context.Context, rows []region.Route, keys region.Range) error {
	var mu sync.Mutex
	a.unserved = map[uint64]bool{}
	served := make(map[uint64]region.Route, len(rows)) // by epoch
	var group errgroup.Group
	for _, s := range a.roster.List(func(s servers.Snapshot) bool {
		return !s.Dead() && (s.Group == a.entry.Group || s.Load.Regions[a.name] > 0)
	}) {
		group.Go(func() error {
			routes, err := a.roster.Commands.Owned(ctx, s.StartCode, a.name, keys, len(rows)+maxFaults)
			mu.Lock()
			defer mu.Unlock()
			for _, route := range routes {
				served[route.Epoch] = route
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, row := range rows {
		if served[row.Epoch] == row {
			delete(served, row.Epoch)
		} else if a.roster.IsLive(row.StartCode) {
			a.unserved[row.Epoch] = true
			a.fault("not_served", row.Name(), "%s does not serve it at epoch %d", region.Escape(row.Server), row.Epoch)
		}
	}
	for _, epoch := range slices.Sorted(maps.Keys(served)) {
		if route := served[epoch]; keys.Contains(route.Start) {
			a.fault("stray", route.Name(), "%s serves it at epoch %d, but no row says so", region.Escape(route.Server), epoch)
		}
	}
	return nil
}

// checkShards has the rows verified, and crosses those that have files off the store's list.
func (a *audit) checkShards(ctx context.Context, rows []region.Route) error {
	report := func(row region.Route, failure error) { a.fault(faultOf(failure), row.Name(), "%v", failure) }
	byHash := map[string]region.Route{} // those that have files
	var hashes []string
	for _, row := range rows {
		var hash string
		if len(a.written) > 0 { // Hashing a million blank regions would take long.
			hash = row.Hash()
		}
		if a.written[hash] {
			delete(a.written, hash)
			byHash[hash], hashes = row, append(hashes, hash)
		} else if a.serves(row) {
			if failure, err := a.verifier.blank(ctx, row); err != nil {
				return err
			} else if failure != nil {
				report(row, failure)
			}
		}
	}
	var written []region.Route
	for found, err := range shard.Describe(ctx, a.store, a.entry.UID, hashes) {
		if row := byHash[found.Dir]; err == nil && found.Retired {
			a.fault("retired", row.Name(), "its shard has been retired")
		} else if a.serves(row) {
			written = append(written, row)
		}
	}
	return a.verifier.written(ctx, written, report)
}

// serves reports whether a server that keeps rows has a row's region.
func (a *audit) serves(row region.Route) bool {
	return a.roster.KeepsRows(row.Group) && !a.unserved[row.Epoch] && a.roster.IsLive(row.StartCode)
}

// checkLeftovers looks at the shards that no row named. Each should have been retired.
func (a *audit) checkLeftovers(ctx context.Context) error {
	for found, err := range shard.Describe(ctx, a.store, a.entry.UID, slices.Sorted(maps.Keys(a.written))) {
		switch {
		case errors.Is(err, region.ErrDamaged):
			a.fault("damaged", found.Dir, "%v", err)
		case err != nil:
			return err
		case !found.Retired:
			if leftover, err := shard.IsLeftover(ctx, a.store, a.entry.UID, found.Dir); err != nil {
				return err
			} else if !leftover {
				a.fault("orphan", found.Name(), "its shard is in the store and is not retired, but no row names it")
			}
		}
	}
	return nil
}
