package master

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

const (
	mostFaults = 1000
	// recoveryPatience is how long a check waits for a recovery that makes no headway, before it calls that a fault.
	recoveryPatience = 20 * time.Second
)

// errRecovering ends the check of a table whose regions are being failed over.
var errRecovering = errors.New("regions are being recovered")

// check looks for faults in every table that the catalog, .META. or a server knows.
func (r *reign) check(ctx context.Context) error {
	tables, faults, err := r.knownTables(ctx)
	if err != nil {
		return err
	}
	j := jobOf(ctx)
	for _, s := range r.roster.live() {
		j.update(func(status *wire.Job) { status.Total += s.total() })
	}
	for _, table := range tables {
		found, err := r.checkTable(ctx, table)
		if errors.Is(err, region.ErrDamaged) {
			found = append(found, &wire.Fault{Fault: "damaged", Table: table, Detail: "cannot be checked: " + printable(err.Error())})
		} else if err != nil {
			return err
		}
		faults = append(faults, found...)
	}
	if len(faults) > mostFaults {
		faults = append(faults[:mostFaults], &wire.Fault{Fault: "truncated", Detail: fmt.Sprintf("only the first %d faults are shown", mostFaults)})
	}
	j.update(func(status *wire.Job) { status.Faults = faults })
	return nil
}

// knownTables also returns, as faults, what kept it from finding them all.
func (r *reign) knownTables(ctx context.Context) (tables []string, faults []*wire.Fault, err error) {
	known := map[string]bool{}
	for _, s := range r.roster.live() {
		for table := range s.regions {
			known[table] = true
		}
	}
	for table, err := range map[string]error{region.CatalogTable: r.catalogTables(ctx, known), region.MetaTable: r.indexedTables(ctx, known)} {
		if errors.Is(err, region.ErrDamaged) {
			faults = append(faults, &wire.Fault{Fault: "damaged", Table: table, Detail: "cannot be listed: " + printable(err.Error())})
		} else if err != nil {
			return nil, nil, err
		}
	}
	for _, first := range root.Bootstrap() {
		tables = append(tables, first.Table)
		delete(known, first.Table)
	}
	return append(tables, slices.Sorted(maps.Keys(known))...), faults, nil
}

func (r *reign) catalogTables(ctx context.Context, known map[string]bool) error {
	for row, err := range r.client.Table(region.CatalogTable).Scan(ctx, catalog.Entries("")) {
		var e catalog.Entry
		if err == nil {
			e, err = catalog.Decode(row.Key, row.Columns)
		}
		if err != nil {
			return err
		}
		if !e.IsView() {
			known[e.Name] = true
		}
	}
	return nil
}

func (r *reign) indexedTables(ctx context.Context, known map[string]bool) error {
	for l := (listing{index: region.MetaTable, limit: 1}); ; {
		rows, err := r.firstPage(ctx, l)
		if len(rows) == 0 {
			return err
		}
		known[rows[0].Table] = true
		l.span.Start = meta.Span(rows[0].Table, region.Range{}).End
	}
}

// checkTable checks a table under its lock, so that no change is in flight. Failover needs that
// lock, so on meeting its work the check lets go and starts again.
func (r *reign) checkTable(ctx context.Context, table string) ([]*wire.Fault, error) {
	defer waitingFor(ctx, "")
	progress := jobOf(ctx).report().GetProgress()
	deadline, epoch := time.Now().Add(recoveryPatience), r.counters.drawn().GetEpoch()
	for backoff := newBackoff(); ; {
		release, err := r.locks.acquire(ctx, rangeLock(table, region.Range{}))
		if err != nil {
			return nil, err
		}
		a := audit{reign: r, name: table, patient: time.Now().Before(deadline)}
		err = a.run(ctx)
		release()
		if !errors.Is(err, errRecovering) && !errors.Is(err, errServerDead) {
			return a.faults, err
		}
		if now := r.counters.drawn().GetEpoch(); now != epoch && r.inFlux() {
			deadline, epoch = time.Now().Add(recoveryPatience), now
		}
		jobOf(ctx).update(func(status *wire.Job) { status.Progress = progress })
		waitingFor(ctx, "regions of "+table+" to be recovered")
		if err := backoff.Sleep(ctx); err != nil {
			return nil, err
		}
	}
}
