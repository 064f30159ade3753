package reshape

import (
	"context"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/region"
)

// stragglersAfter is how long regions that have opened wait for the rest of their change.
const stragglersAfter = 500 * time.Millisecond

// publishMeanwhile keeps one slow Open from holding up the rest of a move or a failover. Until stop is
// called it asks the new owners what they serve, and writes those rows as the change would. Each
// region stands alone there, and whatever the change may yet write in its place has a higher epoch.
func (ps *Procedures) publishMeanwhile(ctx context.Context, p *Procedure) (stop func()) {
	c := p.Change
	if len(c.To) < 2 || p.Kind != string(change.Failover) && p.Kind != string(change.Move) || len(c.Predecessors) > 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var askers sync.WaitGroup
	askers.Go(func() {
		if wait.Sleep(ctx, stragglersAfter) != nil {
			return
		}
		_ = servers.Each(c.To, func(startCode uint64, indexes []int) error { // The change itself publishes what is left.
			waiting := map[region.Route]bool{}
			for _, i := range indexes {
				waiting[c.To[i]] = true
			}
			for {
				if err := ps.publishServed(ctx, c, startCode, waiting); err != nil || len(waiting) == 0 || wait.Sleep(ctx, stragglersAfter) != nil {
					return err
				}
			}
		})
	})
	return func() {
		cancel()
		askers.Wait()
	}
}

// publishServed publishes those of the waiting routes that their server has opened, and crosses them off.
func (ps *Procedures) publishServed(ctx context.Context, c change.Change, startCode uint64, waiting map[region.Route]bool) error {
	const maxListed = 16_384
	served, err := ps.roster.Commands.Owned(ctx, startCode, c.To[0].Table, tiling.Extent(c.To), maxListed)
	var edits []change.RowEdit
	for _, route := range served {
		if waiting[route] {
			delete(waiting, route)
			edits = append(edits, change.RowEdit{Route: route})
		}
	}
	if len(edits) == 0 {
		return err
	}
	return ps.tables.Publish(ctx, c, edits)
}
