package master

import (
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// bootstrap journals, in a new cluster, the procedures that create the system tables. Each then
// waits for the level above it.
func (r *reign) bootstrap() error {
	e := new(edit).put(keyBootstrapped, &wire.Flag{})
	for _, first := range root.Bootstrap() {
		id := "bootstrap-" + first.UID
		if !region.IsIndex(first.Table) {
			first.ID = r.counters.regionID(first.Table, time.Now())
		}
		e.put(keyProcedure+id, &wire.ProcedureRecord{
			Id: id, Kind: string(kindCreate), Table: first.Table, Uid: first.UID, RegionId: first.ID,
			Total: 1, Started: time.Now().UnixMilli(), Reason: "new cluster",
		})
	}
	return r.commit(e)
}

// rootRow returns the row of -ROOT-, if there is one and it has one of the start codes, or none are given.
func (r *reign) rootRow(startCodes []uint64) []region.Route {
	var row wire.Route
	if !r.state.get(keyRoot, &row) || (len(startCodes) > 0 && !slices.Contains(startCodes, row.GetStartCode())) {
		return nil
	}
	return []region.Route{rpc.Route(&row)}
}

// setRoot is to -ROOT- what writing a row is to any other region.
func (r *reign) setRoot(ctx context.Context, route region.Route) error {
	if err := r.commit(new(edit).put(keyRoot, rpc.WireRoute(route))); err != nil || route.Server == "" {
		return err
	}
	return persist(ctx, func() error { return r.publishRoot(ctx, route) })
}

func (r *reign) publishRoot(ctx context.Context, route region.Route) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := r.coordinator.SetRoot(ctx, root.PointerTo(route)); err != nil {
		return region.Errorf(region.ErrUnavailable, "writing the root pointer to ZooKeeper: %v", err)
	}
	return nil
}

// rootPublished reports whether the coordinator has the pointer that the journal has.
func (r *reign) rootPublished() bool {
	view, _ := r.coordinator.View()
	row := r.rootRow(nil)
	return len(row) == 0 || row[0].Server == "" || view.Root.Epoch >= row[0].Epoch
}

// keepRootPointer puts the pointer back when the coordinator has lost it.
func (r *reign) keepRootPointer() {
	for r.ctx.Err() == nil {
		_, changed := r.coordinator.View()
		if !r.rootPublished() {
			if row := r.rootRow(nil)[0]; row.Server != "" {
				_ = r.publishRoot(r.ctx, row) // The next round tries again.
			}
		}
		_ = wait.For(r.ctx, changed, time.Second) // The loop's condition sees the same error.
	}
}
