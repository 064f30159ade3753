// Package check looks at a cluster for its operator: it finds faults, measures regions, and has them checkpointed.
package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

const (
	maxFaults = 1000
	// recoveryPatience is how long a check waits for a recovery that makes no headway, before it calls that a fault.
	recoveryPatience = 20 * time.Second
)

// errRecovering ends the check of a table whose regions are being failed over.
var errRecovering = errors.New("regions are being recovered")

// A Checker changes no layout, and journals nothing.
type Checker struct {
	counters *state.Counters
	store    store.Store
	locks    *keylock.Locks
	roster   *servers.Roster
	placer   *reshape.Placer
	tables   *systable.Tables
	jobs     *job.Runner
	inFlux   func() bool
}

// New returns a checker that goes on waiting for a recovery while inFlux says that there is one, and epochs are being drawn.
func New(counters *state.Counters, s store.Store, locks *keylock.Locks, roster *servers.Roster,
	placer *reshape.Placer, tables *systable.Tables, jobs *job.Runner, inFlux func() bool) *Checker {
	return &Checker{counters: counters, store: s, locks: locks, roster: roster, placer: placer, tables: tables.ForReports(), jobs: jobs, inFlux: inFlux}
}

// Check looks for faults in every table that the catalog, .META. or a server knows. If deep, every chunk is read.
func (c *Checker) Check(ctx context.Context, deep bool) error {
	faults, err := c.findFaults(ctx, deep)
	if err != nil {
		return err
	}
	for _, stuck := range c.stuck(func(string) bool { return true }) {
		if !slices.ContainsFunc(faults, func(f *wire.Fault) bool { return f.GetFault() == faultStuck && f.GetTable() == stuck.GetTable() }) {
			faults = append(faults, stuck)
		}
	}
	if len(faults) > maxFaults {
		faults = append(faults[:maxFaults], &wire.Fault{Fault: "truncated", Detail: fmt.Sprintf("only the first %d faults are shown", maxFaults)})
	}
	job.Of(ctx).Update(func(status *wire.Job) { status.Faults = faults })
	return nil
}

func (c *Checker) findFaults(ctx context.Context, deep bool) (faults []*wire.Fault, err error) {
	var tables []string
	if stuck, err := c.unlessStuck(ctx, "", func(ctx context.Context) (err error) {
		tables, faults, err = c.knownTables(ctx)
		return err
	}); stuck != nil || err != nil {
		return stuck, err
	}
	v := &verifier{roster: c.roster, mode: wire.Verify_MODE_QUICK, probed: map[uint64]error{}}
	if deep {
		v.mode = wire.Verify_MODE_DEEP
	}
	j := job.Of(ctx)
	for _, s := range c.roster.Live() {
		j.Update(func(status *wire.Job) { status.Total += uint64(s.Load.Total) })
	}
	for _, table := range tables {
		var found []*wire.Fault
		stuck, err := c.unlessStuck(ctx, table, func(ctx context.Context) (err error) {
			found, err = c.checkTable(ctx, table, v)
			return err
		})
		if stuck != nil && stuck[0].GetTable() != table { // It is a system table's, so no other can be checked either.
			return append(faults, stuck...), nil
		}
		found = append(found, stuck...)
		if fault := unreadable(err); fault != "" {
			found = append(found, &wire.Fault{Fault: fault, Table: table, Detail: "cannot be checked: " + wording.Printable(err.Error())})
		} else if err != nil {
			return nil, err
		}
		faults = append(faults, found[:min(len(found), max(0, maxFaults+1-len(faults)))]...)
	}
	return faults, nil
}

// unreadable returns the fault, if it is one, that kept a system table from being read.
func unreadable(err error) string {
	switch {
	case errors.Is(err, region.ErrDamaged):
		return "damaged"
	case systable.IsUnopened(err):
		return "unassigned"
	}
	return ""
}

// knownTables also returns, as faults, what kept it from finding them all.
func (c *Checker) knownTables(ctx context.Context) (tables []string, faults []*wire.Fault, err error) {
	known := map[string]bool{}
	for _, s := range c.roster.Live() {
		for table := range s.Load.Regions {
			known[table] = true
		}
	}
	for table, err := range map[string]error{region.CatalogTable: c.catalogTables(ctx, known), region.MetaTable: c.indexedTables(ctx, known)} {
		if fault := unreadable(err); fault != "" {
			faults = append(faults, &wire.Fault{Fault: fault, Table: table, Detail: "cannot be listed: " + wording.Printable(err.Error())})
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

func (c *Checker) catalogTables(ctx context.Context, known map[string]bool) error {
	for row, err := range c.tables.Scan(ctx, region.CatalogTable, catalog.Entries("")) {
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

func (c *Checker) indexedTables(ctx context.Context, known map[string]bool) error {
	for l := (systable.Listing{Index: region.MetaTable, Limit: 1}); ; {
		rows, err := c.tables.FirstPage(ctx, l)
		if len(rows) == 0 {
			return err
		}
		known[rows[0].Table] = true
		l.Span.Start = meta.Span(rows[0].Table, region.Range{}).End
	}
}

// checkTable checks a table under its lock, so that no change is in flight. Failover needs that
// lock, so on meeting its work, or being asked to, the check lets go and starts again.
func (c *Checker) checkTable(ctx context.Context, table string, v *verifier) ([]*wire.Fault, error) {
	defer job.WaitingFor(ctx, "")
	progress := job.Of(ctx).Status().GetProgress()
	deadline, epoch := time.Now().Add(recoveryPatience), c.counters.Drawn().GetEpoch()
	for backoff := job.NewBackoff(); ; {
		a := audit{Checker: c, verifier: v, name: table, patient: time.Now().Before(deadline)}
		err := errRecovering
		if !a.patient || !c.failingOver() { // Otherwise it would take the lock back before the failover had its turn.
			err = a.runLocked(ctx)
		}
		if !errors.Is(err, errRecovering) && !errors.Is(err, servers.ErrDead) {
			return a.faults, err
		}
		if now := c.counters.Drawn().GetEpoch(); now != epoch && c.inFlux() {
			deadline, epoch = time.Now().Add(recoveryPatience), now
		}
		job.Of(ctx).Update(func(status *wire.Job) { status.Progress = progress })
		job.WaitingFor(ctx, "regions of "+table+" to be recovered")
		if err := backoff.Sleep(ctx); err != nil {
			return nil, err
		}
	}
}

func (c *Checker) failingOver() bool {
	return len(c.roster.List(func(s servers.Snapshot) bool { return s.Dead() })) > 0 && c.inFlux()
}
