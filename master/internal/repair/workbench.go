package repair

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/index"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

const (
	benchSeal = "repair"
	// trialEpoch is for a workbench whose image is not kept. A salvaged shard is claimed just below it.
	trialEpoch = 2
	// leastVersionSkip is for a region whose versions are already ahead of this cluster's clock.
	leastVersionSkip = 1 << 32
	benchEditRows    = 256
)

// A workbench is a private row store with one region, whose files are in memory. So a repair reads
// and writes rows with the code that serves them, and knows nothing of their formats.
type workbench struct {
	scratch store.Store
	rows    *rowstore.Store
	route   region.Route
	// mark stays in the image, so that the region refuses whatever an earlier master sent.
	mark *wire.Mark
}

func newWorkbench(scratch store.Store, r region.Region, epoch uint64, mark *wire.Mark) (*workbench, error) {
	rows, err := rowstore.Open(rowstore.Config{Store: scratch, Flat: true})
	if err != nil {
		return nil, err
	}
	w := &workbench{scratch: scratch, rows: rows, route: region.Route{Region: r, Epoch: epoch}, mark: mark}
	rows.Attach(w)
	return w, nil
}

// Serve and Rate make the workbench its row store's owner.
func (w *workbench) Serve(ctx context.Context, _, _ string, f func(context.Context, region.Route) error) error {
	return f(ctx, w.route)
}

func (*workbench) Rate(region.Route) float64 { return 0 }

func (w *workbench) close() error { return w.rows.Stop() }

// target names no system table, since a request to one may not set a version.
func (w *workbench) target(key string) *wire.Target {
	return &wire.Target{Table: benchSeal, Key: []byte(key), Epoch: w.route.Epoch}
}

func (w *workbench) seal(ctx context.Context, seal string) error {
	_, err := w.rows.Service().Seal(ctx, &wire.SealRequest{Target: w.target(""), Mark: w.mark, Seal: seal})
	return err
}

func (w *workbench) scan(ctx context.Context, keys region.Range, visit func(key string, columns map[string]string)) error {
	return w.rows.Read(ctx, w.target(""), func(_ region.Route, v *rowstore.View) error {
		return v.Scan(keys, false, func(row rowstore.Row) bool {
			columns := map[string]string{}
			for name, value := range row.Columns {
				columns[name] = value
			}
			visit(row.Key, columns)
			return true
		})
	})
}

// write needs the bench's seal.
func (w *workbench) write(ctx context.Context, mutations ...*wire.Mutation) error {
	reply, err := w.rows.Service().Write(ctx, &wire.WriteRequest{Target: w.target(""), Mark: w.mark, Seal: benchSeal, Mutations: mutations})
	for _, result := range reply.GetResults() {
		if err == nil {
			err = rpc.Error(result.GetError())
		}
	}
	return err
}

// put adds rows, in rising order, with the versions that they have.
func (w *workbench) put(ctx context.Context, rows ...*wire.Row) error {
	mutations := make([]*wire.Mutation, len(rows))
	for i, row := range rows {
		mutations[i] = &wire.Mutation{Op: wire.Mutation_OP_REPLACE, Key: row.GetKey(), Columns: row.GetColumns(), SetVersion: row.GetVersion()}
	}
	return w.write(ctx, mutations...)
}

// skipVersions makes every later version higher than least. It writes the region's first key at
// that version, and then leaves the key as it was.
func (w *workbench) skipVersions(ctx context.Context, least uint64) error {
	key := max(w.route.Start, "\x00")
	if !w.route.Contains(key) {
		return nil // No key of it can be written.
	}
	err := w.rows.Read(ctx, w.target(key), func(_ region.Route, v *rowstore.View) error {
		least = max(least, v.Version()+leastVersionSkip)
		return nil
	})
	if err != nil {
		return err
	}
	was, err := w.rows.Service().Get(ctx, &wire.GetRequest{Target: w.target(key), Seal: benchSeal})
	if err != nil && !errors.Is(err, region.ErrNoRow) {
		return err
	}
	if err = w.put(ctx, &wire.Row{Key: []byte(key), Version: least, Columns: []*wire.Column{{Name: benchSeal}}}); err == nil {
		err = w.write(ctx, systable.DeleteRow(key))
	}
	if err != nil || was == nil {
		return err
	}
	return w.put(ctx, was)
}

// putRoutes adds rows to a region of an index.
func (w *workbench) putRoutes(ctx context.Context, routes []region.Route) error {
	now := time.Now().UTC().Format(time.RFC3339)
	for batch := range slices.Chunk(routes, benchEditRows) {
		_, err := index.NewService(w.rows, nil).Edit(ctx, &wire.EditRequest{
			Target: rpc.Target(w.route, w.route.Start), Mark: w.mark, Put: rpc.Pack(batch), Origin: now + " found by a repair", Assignment: now,
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// finish returns the region as an image.
func (w *workbench) finish(ctx context.Context) (shard.Contents, error) {
	if _, err := w.rows.Service().Checkpoint(ctx, w.target("")); err != nil {
		return shard.Contents{}, err
	}
	if err := w.rows.Close(ctx, regionserver.Release{Route: w.route, Reason: regionserver.Retiring}); err != nil {
		return shard.Contents{}, err
	}
	image, _, err := shard.Retired(ctx, w.scratch, w.route.Region)
	return image.Contents, err
}
