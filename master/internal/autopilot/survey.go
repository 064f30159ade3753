package autopilot

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/planner"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// survey returns a group as the planner is to see it. Its cost grows with the servers that are out of
// balance and with the regions under a pin on a range, but not with the rest.
func (b *Balancer) survey(ctx context.Context, group string) (planner.Group, error) {
	for b.detector.Expecting(group) {
		if err := wait.Sleep(ctx, job.MinBackoff); err != nil {
			return planner.Group{}, err
		}
	}
	members := b.roster.Sound(group)
	g := b.placer.Group(group, members)
	if err := b.countPinned(ctx, g); err != nil {
		return g, err
	}
	know := func(i int, loads []*wire.Load) {
		g.Servers[i].Regions = make([]planner.Region, len(loads))
		for n, load := range loads {
			g.Servers[i].Regions[n] = servers.Region(load)
		}
	}
	for i, s := range members {
		know(i, s.Load.Loads)
	}
	var surveys errgroup.Group
	surveys.SetLimit(64)
	for _, i := range g.ToSurvey() {
		surveys.Go(func() error {
			know(i, b.roster.Commands.Survey(ctx, members[i]))
			return ctx.Err()
		})
	}
	return g, surveys.Wait()
}

func (b *Balancer) countPinned(ctx context.Context, g planner.Group) error {
	if len(g.Pins) == 0 {
		return nil
	}
	byStartCode := map[uint64]*planner.Server{}
	for i := range g.Servers {
		s := &g.Servers[i]
		s.Pinned, byStartCode[s.StartCode] = map[int]int{}, s
	}
	for n, pin := range g.Pins {
		if pin.Keys == (region.Range{}) {
			for _, s := range byStartCode {
				s.Pinned[n] = s.Counts[pin.Table]
			}
			continue
		}
		for page, err := range b.tables.Pages(ctx, systable.RowsOf(pin.Table, pin.Keys)) {
			if err != nil {
				return inTable(pin.Table, err)
			}
			for _, row := range page {
				if s := byStartCode[row.StartCode]; s != nil {
					s.Pinned[n]++
				}
			}
		}
	}
	return nil
}
