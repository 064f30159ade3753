package master

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// The kinds of finding, which users see.
const (
	findingDamaged  = "damaged"
	findingKept     = "kept"
	findingLost     = "lost"
	findingEmpty    = "empty"
	findingEvidence = "evidence"

	mostFindings = 200
)

// findings is what a repair has to say of one shard.
type findings struct {
	of   region.Region
	list []*wire.Fault
}

func (f *findings) add(kind, format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	if len(f.list) == mostFindings {
		detail = fmt.Sprintf("and more: only %d findings are shown", mostFindings)
	}
	if len(f.list) <= mostFindings {
		f.list = append(f.list, &wire.Fault{Fault: kind, Table: f.of.Table, Region: f.of.Name(), Detail: printable(detail)})
	}
}

func showRange(table string, keys region.Range) string {
	return fmt.Sprintf("[%s, %s)", region.FormatKey(table, keys.Start), region.FormatKey(table, keys.End))
}

// A mending is the new state of a damaged shard.
type mending struct {
	findings
	// closed is the keys that nobody serves: the shard's, and those that it was to be merged with.
	closed   region.Range
	contents shard.Contents
	chunks   store.Store
	// edit must be journalled before the contents are stored.
	edit edit
}

// mend makes the new state, and changes nothing. Its new chunks are named for epoch.
func (r *reign) mend(ctx context.Context, record *wire.RepairRecord, damaged region.Region, epoch uint64) (m *mending, err error) {
	staged := record.GetSavepoint()
	m = &mending{findings: findings{of: damaged}, closed: extent(r.sources(rpc.Route(record.GetRow()))), chunks: store.NewMemory()}
	var left shard.Remains
	if staged == nil && !region.IsIndex(damaged.Table) {
		if left, err = shard.Salvage(ctx, r.store, damaged, m.chunks); err != nil {
			return nil, err
		}
	}
	bench, err := newWorkbench(m.chunks, damaged, epoch, r.mark())
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, bench.close()) }()
	if err := bench.seal(ctx, benchSeal); err != nil {
		return nil, err
	}
	if staged != nil {
		err = r.copyStaged(ctx, bench, staged, m)
	} else if !region.IsIndex(damaged.Table) {
		err = m.describe(ctx, bench, left)
	}
	// Nobody knows how many versions were given out in what is lost. But a region gives out fewer than
	// a thousand a millisecond, and the stamp never goes back.
	if err = errors.Join(err, bench.skipVersions(ctx, 1000*r.counters.stamp(time.Now()))); err == nil {
		err = bench.seal(ctx, r.sealOf(damaged.Table))
	}
	if err == nil && region.IsIndex(damaged.Table) {
		err = r.rebuild(ctx, bench, m)
	}
	if err == nil {
		m.contents, err = bench.finish(ctx)
	}
	return m, err
}

// sealOf returns the seal that a migration needs on its table's regions. Any other is a stale one,
// whose removal was lost.
func (r *reign) sealOf(table string) string {
	for _, p := range records[wire.ProcedureRecord](r.state, keyProcedure, "") {
		if p.GetTable() == table && kind(p.GetKind()) == kindMigrate && p.GetMigration().GetStep() != stepUnsealing {
			return p.GetSeal()
		}
	}
	return ""
}

// describe says what a salvage keeps and loses.
func (m *mending) describe(ctx context.Context, bench *workbench, left shard.Remains) error {
	rows := 0
	if err := bench.scan(ctx, region.Range{}, func(string, map[string]string) { rows++ }); err != nil {
		return err
	}
	switch {
	case !left.Found:
		m.add(findingEmpty, "nothing in its shard is good: the region becomes empty, and all its rows are lost")
		return nil
	case len(left.Holes) > 0:
		m.add(findingKept, "%s: the sound chunks of image.%d, since no image is whole", countOf(rows, "row"), left.ImageID)
	default:
		m.add(findingKept, "%s: the state is good up to journal id %d", countOf(rows, "row"), left.JournalID)
	}
	for _, hole := range left.Holes {
		m.add(findingLost, "what a damaged chunk held of the keys %s; rows that it overwrote or deleted may be back", showRange(m.of.Table, hole))
	}
	if left.LastID > left.JournalID {
		m.add(findingLost, "every write after journal id %d; the journal went on to at least %d", left.JournalID, left.LastID)
	} else {
		m.add(findingLost, "any write after journal id %d", left.JournalID)
	}
	return nil
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// copyStaged fills the workbench with a savepoint's rows, which keep their versions.
func (r *reign) copyStaged(ctx context.Context, bench *workbench, staged *wire.StagedRows, m *mending) error {
	switch {
	case staged.GetUid() != m.of.UID:
		return region.Errorf(region.ErrInvalid, "the savepoint is of a table with uid %.64q, and %s has uid %s", staged.GetUid(), m.of.Table, m.of.UID)
	case rpc.Range(staged.GetRange()).Intersect(m.of.Range) != m.of.Range:
		return region.Errorf(region.ErrConflict, "the rows that were sent do not cover %s; run the repair again", m.of.Name())
	case staged.GetBatches() > 0 && !r.state.has(keyStaged+staged.GetStaging()):
		return errStagingGone()
	}
	count := 0
	for index := range staged.GetBatches() {
		rows, err := r.staged(ctx, staged.GetStaging(), index)
		if err != nil {
			return err
		}
		rows = slices.DeleteFunc(rows, func(row *wire.Row) bool { return !m.of.Contains(string(row.GetKey())) })
		if err := bench.put(ctx, rows...); err != nil {
			return err
		}
		count += len(rows)
	}
	m.add(findingKept, "%s of the savepoint", countOf(count, "row"))
	m.add(findingLost, "every write since the savepoint")
	return nil
}
