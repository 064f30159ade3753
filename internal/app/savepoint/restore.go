package savepoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sort"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	writesAtOnce = 8
	maxWriteRows = 20_000
)

// A restore is one run of a plan. Its id is the seal of its tables.
type restore struct {
	*Plan
	id    string
	meter *meter
	// latest is the table that was begun last, and so is committed last.
	latest atomic.Pointer[string]
}

// Restore carries out the plan, reporting rows to progress, which may be nil. No table is shown
// until all have their rows. If it fails before that, or its process dies, none is left.
func (p *Plan) Restore(ctx context.Context, progress func(client.Progress)) error {
	for _, name := range p.Databases {
		if err := p.client.Admin().CreateDatabase(ctx, name); err != nil && !errors.Is(err, region.ErrExists) {
			return err
		}
	}
	r := &restore{Plan: p, id: rand.Text(), meter: p.newMeter(progress)}
	if err := r.restoreTables(ctx); err != nil {
		return err
	}
	for _, t := range p.Tables {
		if settings, _ := catalog.DecodeSettings(t.From.Settings); len(t.From.Settings) > 0 { // They were checked as they were read.
			request := &wire.SetRequest{RequestId: rand.Text(), Table: t.Name, Settings: settings}
			if err := r.run(ctx, t.Name, session.Bind(wire.NewAdminClient, wire.AdminClient.Set, request)); err != nil {
				return fmt.Errorf("%s is restored, but not its settings: %w", t.Name, err)
			}
		}
	}
	for _, v := range p.Views {
		if v.Present {
			continue
		}
		request := &wire.RestoreViewRequest{
			RequestId: rand.Text(), Table: v.To.Name, Uid: v.To.UID, Base: v.To.Base, BaseUid: v.To.BaseUID,
			Range: rpc.WireRange(region.Range{Start: string(v.To.From), End: string(v.To.To)}),
		}
		if err := r.run(ctx, v.To.Name, session.Bind(wire.NewBulkClient, wire.BulkClient.RestoreView, request)); err != nil {
			return err
		}
	}
	if err := r.restoreUsers(ctx); err != nil {
		return fmt.Errorf("the tables are restored, but not all the users: %w", err)
	}
	return r.restorePins(ctx)
}

func (r *restore) run(ctx context.Context, table string, request session.Request[wire.Job]) error {
	_, err := r.client.Session().RunJob(ctx, "restore "+table, request, nil)
	return err
}

func (r *restore) restoreTables(ctx context.Context) error {
	var renewing sync.WaitGroup
	working, stop := context.WithCancel(ctx)
	renewing.Go(func() { r.keepRenewing(working) })
	var hidden []session.HiddenTable
	defer func() {
		stop()
		renewing.Wait()
		session.Abandon(ctx, hidden...)
	}()
	for _, t := range r.Tables {
		hidden = append(hidden, r.hidden(t.Name))
		if err := r.hidden(t.Name).Begin(ctx, t.begin); err != nil {
			return err
		}
		r.latest.Store(&t.Name)
		if err := r.fill(ctx, t); err != nil {
			return r.explain(ctx, t.Name, err)
		}
	}
	for ; len(hidden) > 0; hidden = hidden[1:] {
		err := hidden[0].Commit(ctx)
		if done := len(r.Tables) - len(hidden); err != nil && done > 0 {
			return fmt.Errorf("%w; the %d tables before it are restored", err, done)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *restore) hidden(table string) session.HiddenTable {
	return session.HiddenTable{Session: r.client.Session(), Name: table, Seal: r.id}
}

func (r *restore) keepRenewing(ctx context.Context) {
	for wait.Sleep(ctx, session.RenewHiddenEvery) == nil {
		if table := r.latest.Load(); table != nil {
			_ = r.hidden(*table).Renew(ctx) // The next write finds out.
		}
	}
}

// explain replaces the error of a write by its cause, if that is that the master has given up.
func (r *restore) explain(ctx context.Context, table string, err error) error {
	ctx, cancel := context.WithTimeout(ctx, session.RenewHiddenEvery)
	defer cancel()
	if cause := r.hidden(table).Renew(ctx); errors.Is(cause, region.ErrConflict) {
		return cause
	}
	return err
}

// fill writes a table's rows. It holds at most a chunk for each write in flight.
func (r *restore) fill(ctx context.Context, t TablePlan) error {
	splits := t.begin.GetSplitKeys()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(writesAtOnce)
	err := r.savepoint.Scan(ctx, t.From, t.keys, func(rows []*wire.Row) error {
		rows, err := r.toRestore(t, rows)
		for len(rows) > 0 {
			var keys region.Range
			if next := sort.Search(len(splits), func(i int) bool { return string(splits[i]) > t.From.key(rows[0]) }); next < len(splits) {
				keys.End = string(splits[next])
			}
			share := rows[:min(t.From.leading(rows, keys), maxWriteRows)]
			rows = rows[len(share):]
			group.Go(func() error { return r.write(ctx, t, share) })
		}
		return cmp.Or(err, ctx.Err())
	})
	return cmp.Or(group.Wait(), err)
}

// leading returns how many of the first rows are in a range.
func (t *Table) leading(rows []*wire.Row, keys region.Range) int {
	return sort.Search(len(rows), func(i int) bool { return !keys.Contains(t.key(rows[i])) })
}

// write gives each row its version, so it comes to the same however often it is done.
func (r *restore) write(ctx context.Context, t TablePlan, rows []*wire.Row) error {
	routeKey := func(row string) string { return objectrow.Owner(t.From.UID, row) }
	err := r.hidden(t.Name).Write(ctx, rpc.Restoring(rows), rpc.NewRequestID, routeKey)
	if err == nil {
		r.meter.add(len(rows))
	}
	return err
}
