// Package state is what a master keeps: a sorted map in memory, which is journalled as one more
// shard. It holds no layout, only servers, counters, procedures in flight and what is left to tidy.
//
// A master's term is its claim on that shard, so a deposed master can commit nothing.
package state

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// retention is for how long a caller can still learn how its procedure ended.
const retention = 10 * time.Minute

// State is the [Replica] of the master that leads, for one term. The comment on each table gives its keys.
type State struct {
	Bootstrapped Flag
	Paused       Flag
	Migrated     Flag // to format 3
	// LastDeath, at "", has the counters as they stood when a server last died without closing its regions.
	LastDeath Table[*wire.Counters]
	Root      Table[*wire.Route] // "": the row of -ROOT-, which has no table above it

	Servers    Table[*wire.ServerRecord]    // a start code
	Procedures Table[*wire.ProcedureRecord] // a procedure's id, as for the next three
	SplitKeys  Table[*wire.SplitKeys]
	Repairs    Table[*wire.RepairRecord]
	Outcomes   Table[*wire.Outcome]

	Unassigned     Table[*wire.Vacancy]      // [TableKey], if it may have regions with no server
	Recopy         Table[*wire.Flag]         // [TableKey], if a repair may have undone some of what a migration has copied
	Predecessors   Table[*wire.Routes]       // [RegionKey] of a successor that has never opened
	Retired        Table[*wire.Route]        // [RegionKey] of a retired shard that is not swept yet
	Sealed         Table[*wire.Route]        // [RegionKey] of a region that was too damaged to unseal
	AutoBoundaries Table[*wire.SoftBoundary] // [BoundaryKey] of one that the master made by itself; see systable.Boundaries

	Pins Table[*wire.Pin] // [TableKey] and the start of its keys

	Restores Table[*wire.Restore]             // a table's name, until it is committed or dropped
	Plans    Table[*wire.BeginRestoreRequest] // a uid, until the table is whole or dropped
	Renewals Heartbeats                       // a restore's id
	Stagings Heartbeats                       // a staging's id

	Counters Counters
	Clock    SteadyClock

	ctx       context.Context
	resign    context.CancelCauseFunc
	term      uint64
	replica   *Replica
	journal   *shard.Shard[struct{}]
	sequence  atomic.Uint64
	committed wait.Signal
	noting    *semaphore.Weighted
}

// Lead takes up a replica whose shard has been claimed at a term. The term lasts until ctx ends, and resign ends that.
func Lead(ctx context.Context, resign context.CancelCauseFunc, term uint64, r *Replica, journal *shard.Shard[struct{}]) *State {
	s := &State{ctx: ctx, resign: resign, term: term, replica: r, journal: journal, noting: semaphore.NewWeighted(1)}
	for prefix, table := range map[string]*keyspace{
		"bootstrapped": &s.Bootstrapped.keyspace, "paused": &s.Paused.keyspace, "root": &s.Root.keyspace,
		"lastdeath": &s.LastDeath.keyspace, "format3": &s.Migrated.keyspace,
		"server/": &s.Servers.keyspace, "procedure/": &s.Procedures.keyspace, "splitkeys/": &s.SplitKeys.keyspace,
		"repair/": &s.Repairs.keyspace, "outcome/": &s.Outcomes.keyspace,
		"vacancy/": &s.Unassigned.keyspace, "recopy/": &s.Recopy.keyspace, "heir/": &s.Predecessors.keyspace,
		"retired/": &s.Retired.keyspace, "sealed/": &s.Sealed.keyspace, "soft/": &s.AutoBoundaries.keyspace, "pin/": &s.Pins.keyspace,
		"restore/": &s.Restores.keyspace, "plan/": &s.Plans.keyspace, "renewed/": &s.Renewals.keyspace, "staged/": &s.Stagings.keyspace,
	} {
		table.replica, table.prefix = r, prefix
	}
	s.Clock = resumeClock(max(latest(&s.Outcomes), latest(&s.Renewals.Table), latest(&s.Stagings.Table)))
	s.Renewals.clock, s.Stagings.clock = s.Clock, s.Clock
	s.Counters.Raise(r.highest.Drawn())
	return s
}

// Mark returns a mark above every one that this or an earlier master has sent.
func (s *State) Mark() *wire.Mark { return &wire.Mark{Term: s.term, Sequence: s.sequence.Add(1)} }

// Commit journals edits as one, deletes before puts, and with them every counter drawn so far. A master
// that cannot journal does not know its own state, so it resigns: Commit fails only as the term ends.
func (s *State) Commit(edits ...Edit) error {
	data, err := encode(s.Counters.Drawn(), edits)
	if err = errors.Join(err, s.ctx.Err()); err == nil {
		err = s.append(data)
	}
	if err != nil {
		s.resign(fmt.Errorf("journalling: %w", err))
		return s.ctx.Err()
	}
	for _, e := range edits {
		e.of.changed.Notify()
	}
	s.committed.Notify()
	return nil
}

// append waits for room in the journal's queue, since a few large requests at once are no reason to resign.
func (s *State) append(data []byte) error {
	for backoff := (wait.Backoff{First: time.Millisecond, Longest: 100 * time.Millisecond}); ; {
		_, err := s.journal.Append(s.ctx, opEdit, data)
		refused := errors.Is(err, region.ErrUnavailable) || err != nil && s.journal.Stranded() // That takes no more in this term.
		if !refused || s.journal.Err() != nil || backoff.Sleep(s.ctx) != nil {
			return err
		}
	}
}

func encode(counters *wire.Counters, edits []Edit) ([]byte, error) {
	entry := &wire.StateEdit{Counters: counters}
	for _, e := range edits {
		if err := e.addTo(entry); err != nil {
			return nil, err
		}
	}
	return proto.Marshal(entry)
}

// Check refuses edits that [State.Commit] could not journal, which a request must not be able to bring about.
func Check(edits ...Edit) error {
	const maxBytes = shard.MaxEntryBytes - 1<<10 // The counters take the rest.
	data, err := encode(nil, edits)
	if err != nil {
		return region.Errorf(region.ErrInvalid, "the request cannot be journalled: %v", err)
	} else if len(data) > maxBytes {
		return region.Errorf(region.ErrInvalid, "the request takes %d bytes in the master's journal; the limit is %d", len(data), maxBytes)
	}
	return nil
}

// Expire forgets the outcomes and the renewals that are past their retention.
func (s *State) Expire(context.Context) {
	if old := append(expired(&s.Outcomes, s.Clock), expired(&s.Renewals.Table, s.Clock)...); len(old) > 0 {
		_ = s.Commit(old...) // It fails only as the term ends.
	}
}

// ForgetTable deletes whatever is kept under a [TableKey].
func (s *State) ForgetTable(uid string) (edits []Edit) {
	for _, k := range []*keyspace{
		&s.Unassigned.keyspace, &s.Recopy.keyspace, &s.Predecessors.keyspace, &s.Retired.keyspace, &s.Sealed.keyspace, &s.AutoBoundaries.keyspace, &s.Pins.keyspace,
	} {
		edits = append(edits, Edit{of: k, key: TableKey(uid), wholePrefix: true})
	}
	return edits
}

// PredecessorsOf returns what a region was split or merged from, if it has never opened.
func (s *State) PredecessorsOf(r region.Route) []region.Route {
	stored, _ := s.Predecessors.Get(RegionKey(r))
	predecessors, _ := rpc.Unpack(stored) // The master packed them.
	return predecessors
}

// TableKey is the key, or the start of the keys, of what goes when a table is dropped.
func TableKey(uid string) string { return uid + "/" }

// RegionKey is the key of what concerns one region.
func RegionKey(r region.Route) string { return TableKey(r.UID) + r.Hash() }

// BoundaryKey is the key of the boundary at a region's start.
func BoundaryKey(right region.Route) string { return TableKey(right.UID) + right.Start }
