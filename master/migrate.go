package master

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A migration is one procedure, whose seal is the id of its staging. Each step is safe to repeat,
// and is journalled before it begins. No region is unsealed until all have their rows, so a client
// sees all of the entries or none; and none is copied after that, so none overwrites a newer row.
const (
	stepCreating   = "creating"   // the table, if there was none
	stepSealing    = "sealing"    // the regions that the entries fall in
	stepCopying    = "copying"    // and reading back, a batch at a time
	stepVersioning = "versioning" // setting the data version
	stepUnsealing  = "unsealing"

	migratedVersion = 1
)

func (r *reign) migrate(ctx context.Context, name string, req *wire.MigrateRequest) error {
	p := newProcedure(ctx, kindMigrate, name, "migrated from a file")
	p.Seal, p.Migration = req.GetStaging(), &wire.Migration{Step: stepSealing, Batches: req.GetBatches(), Hash: req.GetHash()}
	finish, locks := r.body(p)
	releaseStaging, err := r.locks.acquire(ctx, locks[0])
	if err != nil {
		return err
	}
	defer releaseStaging()
	if p.Migration.Rows, err = r.countStaged(ctx, p.Seal, req.GetBatches()); err != nil {
		return err
	}
	if err := r.displaceRestore(ctx, name); err != nil {
		return err
	}
	release, err := r.locks.acquire(ctx, locks[1:]...)
	if err != nil {
		return err
	}
	defer release()
	switch entry, err := r.table(ctx, name); {
	case errors.Is(err, region.ErrNoTable):
		if err := r.checkNameFree(ctx, name); err != nil {
			return err
		}
		p.Migration.Step, p.Uid, p.RegionId, p.Total = stepCreating, catalog.NewUID(), r.counters.regionID(name, time.Now()), 1
	case err != nil:
		return err
	case entry.Group != "":
		return region.Errorf(region.ErrInvalid, "table %s is served by group %s, which keeps its own rows", name, entry.Group)
	case entry.DataVersion >= migratedVersion:
		return nil
	default:
		p.Uid = entry.UID
	}
	if err := r.save(p, &edit{}); err != nil {
		return err
	}
	return finish(ctx, p)
}

func (r *reign) finishMigration(ctx context.Context, p *procedure, freeKeys func()) error {
	m := p.GetMigration()
	for m.GetStep() != stepUnsealing {
		if m.GetStep() != stepCreating {
			freeKeys()
		}
		p.job.show(p)
		if err := r.stepMigration(ctx, p); err != nil {
			return err
		}
		e := &edit{}
		if m.GetCopied() > 0 && r.state.has(recopyKey(p.Uid)) {
			m.Step, m.Copied, p.Progress = stepCopying, 0, 0
			e.delete(recopyKey(p.Uid))
		}
		if err := r.save(p, e); err != nil {
			return err
		}
	}
	freeKeys()
	p.job.show(p)
	if err := r.unseal(ctx, p); err != nil {
		return err
	}
	if err := r.commit(new(edit).delete(keyStaged + p.Seal).delete(recopyKey(p.Uid))); err != nil {
		return err
	}
	r.discardStaged(ctx, p.Seal)
	return r.end(p, &edit{}, rpc.Error(m.GetRefusal()))
}

// stepMigration takes the step that was journalled last, and notes the next in the procedure.
func (r *reign) stepMigration(ctx context.Context, p *procedure) error {
	m := p.GetMigration()
	entry := catalog.Entry{Name: p.Table, UID: p.Uid, State: catalog.Ready}
	switch m.GetStep() {
	case stepCreating:
		if err := r.makeTable(ctx, p); err != nil {
			return err
		}
		m.Step = stepSealing
	case stepSealing:
		m.Step, p.Progress, p.Total = stepCopying, 0, m.GetRows()
		if err := r.sealStaged(ctx, p); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			m.Step, m.Refusal = stepUnsealing, rpc.WireError(fmt.Errorf("nothing was migrated: %w", err))
		}
	case stepCopying:
		if m.GetCopied() == m.GetBatches() {
			m.Step, m.Time = stepVersioning, time.Now().UnixMilli()
			return nil
		}
		return persist(ctx, func() error { return r.copyBatch(ctx, p) })
	case stepVersioning:
		m.Step, entry.DataVersion, entry.MigratedAt, entry.MigratedHash = stepUnsealing, migratedVersion, m.GetTime(), m.GetHash()
		return r.writeRows(ctx, region.CatalogTable, putEntry(entry))
	default:
		return region.Errorf(region.ErrDamaged, "procedure %s is at an unknown step, %s", p.Id, m.GetStep())
	}
	return nil
}

// sealStaged fails if it meets damage. Nothing has been copied, so the migration can still be called off.
func (r *reign) sealStaged(ctx context.Context, p *procedure) error {
	for index := range p.GetMigration().GetBatches() {
		rows, err := r.staged(ctx, p.Seal, index)
		for errors.Is(err, region.ErrUnavailable) && wait.Sleep(ctx, lastBackoff) == nil {
			rows, err = r.staged(ctx, p.Seal, index)
		}
		if err == nil {
			err = r.byRegion(ctx, p.Table, rows, func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface, rows []*wire.Row) (int, error) {
				return len(rows), r.sealCall(p.Seal)(ctx, route, conn)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyBatch writes the next batch over whatever rows have its keys, and reads it back.
func (r *reign) copyBatch(ctx context.Context, p *procedure) error {
	rows, err := r.staged(ctx, p.Seal, p.GetMigration().GetCopied())
	if err != nil {
		return err
	}
	err = r.byRegion(ctx, p.Table, rows, func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface, rows []*wire.Row) (int, error) {
		write := &wire.WriteRequest{Target: rpc.Target(route, route.Start), Seal: p.Seal, Mark: r.mark()}
		for _, row := range rows {
			write.Mutations = append(write.Mutations, &wire.Mutation{Op: wire.Mutation_OP_REPLACE, Key: row.GetKey(), Columns: row.GetColumns()})
		}
		_, err := wire.NewRowsClient(conn).Write(ctx, write)
		return len(rows), err
	})
	if err != nil {
		return err
	}
	err = r.byRegion(ctx, p.Table, rows, func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface, rows []*wire.Row) (int, error) {
		page, err := wire.NewRowsClient(conn).Scan(ctx, &wire.ScanRequest{
			Target: rpc.Target(route, route.Start), Range: &wire.Range{Start: rows[0].GetKey()}, Limit: uint32(len(rows)), Seal: p.Seal,
		})
		if err != nil {
			return 0, err
		}
		return readBack(rows, page.GetRows())
	})
	if err == nil {
		p.Migration.Copied++
		p.Progress += uint64(len(rows))
	}
	return err
}

// readBack returns how many of the first rows a page, which starts at the first, shows as they were written.
func readBack(rows, page []*wire.Row) (confirmed int, err error) {
	same := func(a, b *wire.Column) bool {
		return a.GetName() == b.GetName() && bytes.Equal(a.GetValue(), b.GetValue())
	}
	for _, got := range page {
		if confirmed == len(rows) || bytes.Compare(got.GetKey(), rows[confirmed].GetKey()) < 0 {
			continue // A row that the table had already.
		}
		if want := rows[confirmed]; !bytes.Equal(got.GetKey(), want.GetKey()) || !slices.EqualFunc(got.GetColumns(), want.GetColumns(), same) {
			break
		}
		confirmed++
	}
	if confirmed == 0 {
		return 0, region.Errorf(region.ErrDamaged, "row %s does not read back as it was written", region.Escape(string(rows[0].GetKey())))
	}
	return confirmed, nil
}

// A rowsCall deals with some of the first of the rows, which are all in the route's region, and says how many.
type rowsCall func(context.Context, region.Route, grpc.ClientConnInterface, []*wire.Row) (int, error)

// byRegion has rows, which are in order, dealt with by their owners, side by side.
func (r *reign) byRegion(ctx context.Context, table string, rows []*wire.Row, call rowsCall) error {
	within := func(route region.Route, rows []*wire.Row) int {
		return sort.Search(len(rows), func(i int) bool { return !route.Contains(string(rows[i].GetKey())) })
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(regionsAtOnce)
	for len(rows) > 0 {
		// This route only shares out the work. Without one, the rest are a single share.
		share := rows
		if route, err := r.client.Table(table).Locate(ctx, string(rows[0].GetKey())); err == nil {
			share = rows[:within(route, rows)]
		}
		rows = rows[len(share):]
		group.Go(func() error {
			for done := 0; len(share) > 0; share = share[done:] {
				err := r.atOwner(ctx, table, string(share[0].GetKey()), func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface) (err error) {
					done, err = call(ctx, route, conn, share[:within(route, share)])
					return err
				})
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
