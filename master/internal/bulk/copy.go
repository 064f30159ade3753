package bulk

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sort"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/region"
)

// sealStaged fails if it meets damage. Nothing has been copied, so the migration can still be called off.
func (ms *Migrations) sealStaged(ctx context.Context, p *reshape.Procedure) error {
	for index := range p.GetMigration().GetBatches() {
		rows, err := ms.staging.Get(ctx, p.Seal, index)
		for errors.Is(err, region.ErrUnavailable) && wait.Sleep(ctx, job.MaxBackoff) == nil {
			rows, err = ms.staging.Get(ctx, p.Seal, index)
		}
		if err == nil {
			err = ms.byRegion(ctx, p.Table, rows, func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface, rows []*wire.Row) (int, error) {
				return len(rows), ms.seals.call(p.Seal)(ctx, route, conn)
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyBatch writes the next batch over whatever rows have its keys, and reads it back.
func (ms *Migrations) copyBatch(ctx context.Context, p *reshape.Procedure) error {
	rows, err := ms.staging.Get(ctx, p.Seal, p.GetMigration().GetCopied())
	if err != nil {
		return err
	}
	err = ms.byRegion(ctx, p.Table, rows, func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface, rows []*wire.Row) (int, error) {
		write := &wire.WriteRequest{Target: rpc.Target(route, route.Start), Seal: p.Seal, Mark: ms.state.Mark()}
		for _, row := range rows {
			write.Mutations = append(write.Mutations, &wire.Mutation{Op: wire.Mutation_OP_REPLACE, Key: row.GetKey(), Columns: row.GetColumns()})
		}
		_, err := wire.NewRowsClient(conn).Write(ctx, write)
		return len(rows), err
	})
	if err != nil {
		return err
	}
	err = ms.byRegion(ctx, p.Table, rows, func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface, rows []*wire.Row) (int, error) {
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
func (ms *Migrations) byRegion(ctx context.Context, table string, rows []*wire.Row, call rowsCall) error {
	within := func(route region.Route, rows []*wire.Row) int {
		return sort.Search(len(rows), func(i int) bool { return !route.Contains(string(rows[i].GetKey())) })
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(regionsAtOnce)
	for len(rows) > 0 {
		// This route only shares out the work. Without one, the rest are a single share.
		share := rows
		if route, err := ms.system.Locate(ctx, table, string(rows[0].GetKey())); err == nil {
			share = rows[:within(route, rows)]
		}
		rows = rows[len(share):]
		group.Go(func() error {
			for done := 0; len(share) > 0; share = share[done:] {
				err := ms.system.AtOwner(ctx, table, string(share[0].GetKey()), func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface) (err error) {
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
