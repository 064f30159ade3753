package autopilot

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/rootmeta/rootmeta/master/internal/planner"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// A convoy is the regions of one table that go from one server to another, for one reason.
type convoy struct{ table, from, to, reason string }

// execute makes a plan's splits, and then its moves, in batches. It leaves out what has been overtaken since.
func (b *Balancer) execute(ctx context.Context, group string, g planner.Group, steps []planner.Step, allowed permit) (moved int, err error) {
	planned := b.state.Counters.Drawn().GetEpoch()
	var order []convoy
	moves := map[convoy][]planner.Step{}
	for _, step := range steps {
		c := convoy{step.Table, step.From, step.To, step.Reason}
		switch {
		case step.Kind == planner.Split:
			err = cmp.Or(err, inTable(step.Table, allowed(step.Table, func() error { return b.split(ctx, step) })))
		case moves[c] == nil:
			order = append(order, c)
			fallthrough
		default:
			moves[c] = append(moves[c], step)
		}
	}
	for _, c := range order {
		targets := slices.DeleteFunc(b.roster.Eligible(group), func(s servers.Snapshot) bool { return s.Name != c.to })
		for batch, unread := range b.regionsOf(ctx, g, c, moves[c], planned) {
			if len(targets) == 0 || unread != nil {
				err = cmp.Or(err, inTable(c.table, unread))
				break
			}
			tried := false
			failure := allowed(c.table, func() error {
				n, err := b.procedures.TryMove(ctx, batch, targets, c.reason)
				moved, tried = moved+n, true
				return err
			})
			if !tried || failure != nil {
				err = cmp.Or(err, inTable(c.table, failure))
				break
			}
		}
	}
	return moved, cmp.Or(ctx.Err(), err)
}

func (b *Balancer) split(ctx context.Context, step planner.Step) error {
	row, err := b.tables.RowAt(ctx, step.Table, step.Key)
	if err != nil || row.Server != step.From {
		return err
	}
	return b.procedures.TrySplit(ctx, row, step.Key, step.Reason)
}

// regionsOf yields the regions that some steps mean, in batches. One with an epoch above planned has only just come, and is not a quiet one.
func (b *Balancer) regionsOf(ctx context.Context, g planner.Group, c convoy, steps []planner.Step, planned uint64) iter.Seq2[[]region.Route, error] {
	from := g.Servers[slices.IndexFunc(g.Servers, func(s planner.Server) bool { return s.Name == c.from })]
	known := map[uint64]region.Route{}
	for _, r := range from.Regions {
		known[r.Route.Epoch] = r.Route
	}
	return func(yield func([]region.Route, error) bool) {
		var named []region.Route
		wanted, left := map[int]int{}, 0 // by pin, and in all
		for _, step := range steps {
			if wanted[step.Pin], left = wanted[step.Pin]+step.Count, left+step.Count; step.Epoch != 0 {
				named = append(named, known[step.Epoch])
			} else if step.Count == 0 {
				if row, err := b.tables.RowAt(ctx, c.table, step.Keys.Start); err == nil && row.Range == step.Keys && row.StartCode == from.StartCode {
					named = append(named, row)
				}
			}
		}
		inBatches := func(rows []region.Route) bool {
			for batch := range slices.Chunk(rows, reshape.MoveBatchRegions) {
				if !yield(batch, nil) {
					return false
				}
			}
			return true
		}
		named = slices.DeleteFunc(named, func(r region.Route) bool { return r.Table == "" }) // It was to have come from a third server.
		slices.SortFunc(named, func(a, b region.Route) int { return cmp.Compare(a.Start, b.Start) })
		if !inBatches(named) || left == 0 {
			return
		}
		for page, err := range b.tables.Pages(ctx, systable.RowsOf(c.table, region.Range{}, from.StartCode)) {
			if err != nil {
				yield(nil, err)
				return
			}
			page = slices.DeleteFunc(page, func(row region.Route) bool {
				pin := g.PinOf(row.Region)
				if _, busy := known[row.Epoch]; busy || row.Epoch > planned || wanted[pin] == 0 {
					return true
				}
				wanted[pin], left = wanted[pin]-1, left-1
				return false
			})
			if !inBatches(page) || left == 0 {
				return
			}
		}
	}
}
