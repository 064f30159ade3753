package systable

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// A RootPointer keeps the row of -ROOT- in the master's state, and a pointer to it in the coordinator.
type RootPointer struct {
	state       *state.State
	coordinator coord.Coordinator
}

// NewRootPointer also makes every later epoch outrank the pointer that the coordinator has now.
func NewRootPointer(st *state.State, coordinator coord.Coordinator) *RootPointer {
	view, _ := coordinator.View()
	st.Counters.Raise(&wire.Counters{Epoch: view.Root.Epoch, MetaId: 1})
	return &RootPointer{state: st, coordinator: coordinator}
}

func (p *RootPointer) row() (row region.Route, found bool) {
	stored, found := p.state.Root.Get("")
	return rpc.Route(stored), found
}

// set is to -ROOT- what writing a row is to any other region.
func (p *RootPointer) set(ctx context.Context, route region.Route) error {
	if err := p.state.Commit(p.state.Root.Put("", rpc.WireRoute(route))); err != nil || route.Server == "" {
		return err
	}
	return job.RetryUntilDone(ctx, func() error { return p.publish(ctx, route) })
}

func (p *RootPointer) publish(ctx context.Context, route region.Route) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := p.coordinator.SetRoot(ctx, root.PointerTo(route)); err != nil {
		return region.Errorf(region.ErrUnavailable, "writing the root pointer to ZooKeeper: %v", err)
	}
	return nil
}

// Published reports whether the coordinator has the pointer that the journal has.
func (p *RootPointer) Published() bool {
	view, _ := p.coordinator.View()
	row, _ := p.row()
	return row.Server == "" || view.Root.Epoch >= row.Epoch
}

// Run puts the pointer back whenever the coordinator has lost it, until ctx ends.
func (p *RootPointer) Run(ctx context.Context) {
	for ctx.Err() == nil {
		view, changed := p.coordinator.View()
		if row, _ := p.row(); row.Server != "" && view.Root.Epoch < row.Epoch {
			_ = p.publish(ctx, row) // The next round tries again.
		}
		_ = wait.For(ctx, changed, time.Second) // The loop's condition sees the same error.
	}
}
