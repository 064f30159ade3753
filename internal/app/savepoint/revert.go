package savepoint

// A revert reads the savepoint and the live table side by side, twice: first to find what stands in its way, and then
// to write what differs. It keeps no state, so running it again finishes one that was cut short. Its writes are
// ordinary ones, which get new versions.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	objectsAtOnce = 64
	maxRevertRows = 2048 // in one write
)

// A Revert puts a range of a live table back as a savepoint has it.
type Revert struct {
	// Objects says that the table holds them, and not rows.
	Objects bool
	// Messages says that the range has messages, timers, tasks or delivery marks, or had when it was saved.
	// Those that have been delivered and forgotten leave no trace.
	Messages bool
	// Planned is what differed when the revert was planned.
	Planned Tally

	savepoint *Savepoint
	table     *Table
	live      *session.Table
	keys      region.Range
	rows      uint64 // that are saved in the range
}

// A Tally counts rows or objects.
type Tally struct{ PutBack, Removed, TooLarge uint64 }

func (t *Tally) add(d Difference) {
	switch {
	case d.TooLarge:
		t.TooLarge++
	case d.Saved:
		t.PutBack++
	default:
		t.Removed++
	}
}

// PlanRevert changes nothing. It refuses a savepoint that is not of that table, or does not have the range whole and
// sound, and shows each difference to visit. It reports saved rows to progress, which may be nil.
func PlanRevert(
	ctx context.Context, c *client.Client, s *Savepoint, table string, keys region.Range, visit func(Difference) error, progress func(client.Progress),
) (*Revert, error) {
	info, err := c.Admin().Describe(ctx, table)
	if err != nil {
		return nil, err
	}
	t, err := s.tableFor(info)
	if err != nil {
		return nil, err
	}
	if err := s.CheckWhole(t, keys); err != nil {
		return nil, err
	}
	r := &Revert{Objects: objectrow.Holds(t.UID), savepoint: s, table: t, live: c.Session().Table(t.Name), keys: keys}
	m := &meter{report: progress}
	err = r.compare(ctx, m, func(d Difference) error {
		r.Planned.add(d)
		return visit(d)
	})
	r.rows = m.now.Done
	return r, err
}

// tableFor returns what the savepoint has of a live table.
func (m *Metadata) tableFor(live client.TableInfo) (*Table, error) {
	if live.View != nil {
		return nil, invalid("%s is a view; revert that range of %s", live.Name, live.View.Base)
	}
	i := slices.IndexFunc(m.Tables, func(t Table) bool { return t.Name == live.Name })
	if i < 0 {
		return nil, invalid("the savepoint has no table %s", live.Name)
	}
	kind := func(uid string) string {
		if objectrow.Holds(uid) {
			return "objects"
		}
		return "rows"
	}
	switch t := &m.Tables[i]; {
	case kind(t.UID) != kind(live.UID):
		return nil, invalid("the savepoint's %s holds %s, and the cluster's holds %s", t.Name, kind(t.UID), kind(live.UID))
	case t.UID != live.UID:
		return nil, invalid("the savepoint's %s is another table: its uid is %s, and the cluster's is %s", t.Name, t.UID, live.UID)
	case live.Kind == "own" && !objectrow.Holds(t.UID):
		return nil, invalid("%s is on servers of your own, so a savepoint has none of its rows", t.Name)
	default:
		return t, nil
	}
}

// CheckWhole refuses a range of which some keys were not saved. Their rows would pass for absent.
func (m *Metadata) CheckWhole(t *Table, keys region.Range) error {
	if hole := m.holeIn(t, keys); hole != "" {
		return invalid("the savepoint lacks a part of %s in that range: %s", t.Name, hole)
	}
	return nil
}

// holeIn says why some keys of a range were not saved, or returns "". A hole that cannot be placed may be anywhere.
func (m *Metadata) holeIn(t *Table, keys region.Range) string {
	if !t.Partial {
		return ""
	}
	unexplained := "it does not say which"
	for _, omitted := range m.Omitted {
		if omitted.Table != t.Name {
			continue
		}
		inside, outside := false, false
		for i := range t.Regions {
			if strings.HasPrefix(omitted.Reason, holeAt(t.Range(i))) {
				inside, outside = inside || t.Range(i).Overlaps(keys), true
			}
		}
		if unexplained = ""; inside || !outside {
			return omitted.Reason
		}
	}
	return unexplained
}

// Check refuses a revert that could not put every object back whole.
func (r *Revert) Check() error {
	if r.Planned.TooLarge == 0 {
		return nil
	}
	return invalid("nothing was changed, since some objects are too large to put back at once (%d); leave them out with --from and --to", r.Planned.TooLarge)
}

// Run writes what differs by now. It returns how much it has changed, even if it fails.
func (r *Revert) Run(ctx context.Context, progress func(client.Progress)) (Tally, error) {
	if err := r.Check(); err != nil {
		return Tally{}, err
	}
	w := &reverter{Revert: r, room: semaphore.NewWeighted(method.MaxSavedBytes)}
	w.group, ctx = errgroup.WithContext(ctx)
	send := w.sendRow
	if w.group.SetLimit(writesAtOnce); r.Objects {
		send = w.sendObject
		w.group.SetLimit(objectsAtOnce)
	}
	err := r.compare(ctx, &meter{report: progress, now: client.Progress{Total: r.rows}}, func(d Difference) error { return send(ctx, d) })
	if err == nil {
		w.flush(ctx)
	}
	err = cmp.Or(w.group.Wait(), err)
	return w.done, err
}

// A reverter is one run of a revert.
type reverter struct {
	*Revert
	group *errgroup.Group
	room  *semaphore.Weighted // the bytes of the objects in flight
	// batch is the rows that are yet to be sent.
	batch      []Difference
	batchBytes int

	mu   sync.Mutex
	done Tally
}

func (w *reverter) count(changed ...Difference) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range changed {
		w.done.add(d)
	}
}

// sendObject sends all that was saved of an object, since that may change again before its turn comes.
func (w *reverter) sendObject(ctx context.Context, d Difference) error {
	if d.TooLarge {
		return invalid("object %.64s has grown too large to put back at once", region.Escape(d.Key))
	}
	if err := w.room.Acquire(ctx, int64(d.bytes)); err != nil {
		return err
	}
	w.group.Go(func() error {
		defer w.room.Release(int64(d.bytes))
		err := w.live.Mend(ctx, d.Key, &wire.MendRequest{Action: &wire.MendRequest_Revert{Revert: d.object}})
		if err == nil {
			w.count(d)
		}
		return err
	})
	return nil
}

func (w *reverter) sendRow(ctx context.Context, d Difference) error {
	w.batch, w.batchBytes = append(w.batch, d), w.batchBytes+d.bytes
	if len(w.batch) == maxRevertRows || w.batchBytes >= rpc.PageBytes {
		w.flush(ctx)
	}
	return ctx.Err()
}

func (w *reverter) flush(ctx context.Context) {
	batch := w.batch
	w.batch, w.batchBytes = nil, 0
	w.group.Go(func() error { return w.write(ctx, batch) })
}

// write sends rows a region at a time. A retry has the same id, so it undoes no write that has followed the first attempt.
func (w *reverter) write(ctx context.Context, rows []Difference) error {
	for id := rpc.NewRequestID(); len(rows) > 0; {
		var results []*wire.WriteResponse_Result
		err := w.live.CallRows(ctx, "revert ", rows[0].Key, func(ctx context.Context, route region.Route, owner wire.RowsClient) error {
			if route.UID != w.table.UID {
				return session.Supplanted(w.table.Name)
			}
			request := &wire.WriteRequest{Target: rpc.Target(route, rows[0].Key), RequestId: id, Mutations: mutations(rows, route.Range)}
			reply, err := owner.Write(ctx, request)
			if results = reply.GetResults(); err == nil && len(results) != len(request.GetMutations()) {
				return fmt.Errorf("%s gave %d results for %d mutations", region.Escape(route.Server), len(results), len(request.GetMutations()))
			}
			return err
		})
		if err != nil {
			return err
		}
		for i, result := range results {
			if err := rpc.Error(result.GetError()); err != nil && !errors.Is(err, region.ErrNoRow) {
				return err
			}
			w.count(rows[i])
		}
		rows = rows[len(results):]
	}
	return nil
}

// mutations returns those for the first rows that are in a range.
func mutations(rows []Difference, keys region.Range) (all []*wire.Mutation) {
	for _, d := range rows {
		if !keys.Contains(d.Key) {
			break
		}
		m := &wire.Mutation{Op: wire.Mutation_OP_REPLACE, Key: []byte(d.Key), Columns: d.columns}
		if !d.Saved {
			m.Op = wire.Mutation_OP_DELETE
		}
		all = append(all, m)
	}
	return all
}
