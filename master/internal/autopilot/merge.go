package autopilot

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/master/internal/planner"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// One round reads so many boundaries, and measures the regions at so many of them.
const mergesListed, mergesConsidered = 1024, 16

// A Merger takes away the master's own boundaries, once there is no more use for them.
type Merger struct {
	splitter   *Splitter
	boundaries *systable.Boundaries
	tables     *systable.Tables

	queue  []systable.Boundary
	resume string
}

// NewMerger returns one that goes by what a splitter has seen. Its rounds must come one at a time.
func NewMerger(splitter *Splitter, boundaries *systable.Boundaries, tables *systable.Tables) *Merger {
	return &Merger{splitter: splitter, boundaries: boundaries, tables: tables}
}

// list returns the next boundaries that are old enough, or were dated by a clock that was far ahead.
func (m *Merger) list(ctx context.Context, resume string) (old []systable.Boundary, next string, err error) {
	old, next, err = m.boundaries.Page(ctx, "", resume, mergesListed)
	return slices.DeleteFunc(old, func(b systable.Boundary) bool { return time.Since(b.Made).Abs() < m.splitter.limits.Cluster.MergeAfter }), next, err
}

func (m *Merger) round(ctx context.Context) (err error) {
	if len(m.queue) == 0 {
		m.queue, m.resume, err = m.list(ctx, m.resume)
	}
	for n := 0; n < mergesConsidered && len(m.queue) > 0 && err == nil && !m.splitter.pause.paused(); n++ {
		b := m.queue[0]
		m.queue = m.queue[1:]
		err = inTable(b.Table, m.splitter.pause.unlessHeld(b.Table, func() error { return m.merge(ctx, b) }))
	}
	return err
}

func (m *Merger) merge(ctx context.Context, b systable.Boundary) error {
	rows, err := m.tables.RowsAround(ctx, b.Table, b.Key)
	if errors.Is(err, region.ErrNoTable) || err == nil && (len(rows) < 2 || rows[0].UID != b.UID) {
		return m.boundaries.Forget(ctx, b)
	} else if err != nil {
		return err
	}
	step, due, err := m.consider(ctx, rows)
	if !due {
		return err
	}
	return m.splitter.procedures.TryMerge(ctx, rows, step.Reason)
}

func (m *Merger) consider(ctx context.Context, rows []region.Route) (step planner.Step, due bool, err error) {
	limits, known := m.splitter.limits.of(rows[0])
	if !known || slices.ContainsFunc(rows, m.splitter.latelyBusy) {
		return step, false, nil
	}
	loads, err := m.splitter.roster.Commands.Measure(ctx, rows...)
	if err != nil || loads[0].GetError() != nil || loads[1].GetError() != nil {
		return step, false, err
	}
	step, due = limits.Merge(servers.Region(loads[0]), servers.Region(loads[1]))
	return step, due, nil
}

// plan returns the merges that are due among the first few boundaries.
func (m *Merger) plan(ctx context.Context) (steps []planner.Step, err error) {
	old, _, err := m.list(ctx, "")
	for _, b := range old[:min(len(old), 4*mergesConsidered)] {
		if rows, _ := m.tables.RowsAround(ctx, b.Table, b.Key); len(rows) == 2 { // What cannot be read is not due.
			if step, due, _ := m.consider(ctx, rows); due {
				steps = append(steps, step)
			}
		}
	}
	return steps, err
}
