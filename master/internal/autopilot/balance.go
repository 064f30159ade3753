package autopilot

import (
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/policy"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// avoidFor is how long the balancer sends nothing to a server where a move has failed.
	avoidFor = time.Minute
	// maxBalanceRounds bounds a requested balance in a cluster that keeps changing.
	maxBalanceRounds = 8
)

// A Balancer moves regions between the servers of a group: to even them out, or to drain one.
type Balancer struct {
	minLoadGap float64
	locks      *keylock.Locks
	roster     *servers.Roster
	detector   *servers.Detector
	tables     *systable.Tables
	procedures *reshape.Procedures
}

// NewBalancer returns a balancer that moves a region for load only to close a gap of minLoadGap requests a second.
func NewBalancer(minLoadGap float64, locks *keylock.Locks, roster *servers.Roster, detector *servers.Detector, tables *systable.Tables, procedures *reshape.Procedures) *Balancer {
	return &Balancer{minLoadGap: minLoadGap, locks: locks, roster: roster, detector: detector, tables: tables, procedures: procedures}
}

// Balance evens the cluster out for a user, whether or not the autopilot is paused.
func (b *Balancer) Balance(ctx context.Context) error {
	for range maxBalanceRounds {
		if moved, err := b.round(ctx, true, func() bool { return false }); err != nil || moved == 0 {
			return err
		}
	}
	return nil
}

// round makes one round of moves in each group, until paused says to stop.
func (b *Balancer) round(ctx context.Context, strict bool, paused func() bool) (moved int, err error) {
	release, err := b.locks.Acquire(ctx, keylock.On(":balance"))
	if err != nil {
		return 0, err
	}
	defer release()
	var groups []string
	for _, s := range b.roster.Live() {
		groups = append(groups, s.Group)
	}
	slices.Sort(groups)
	for _, group := range slices.Compact(groups) {
		n, err := b.balanceGroup(ctx, group, strict, paused)
		if moved += n; err != nil {
			return moved, err
		}
	}
	return moved, nil
}

func (b *Balancer) balanceGroup(ctx context.Context, group string, strict bool, paused func() bool) (moved int, err error) {
	for b.detector.Expecting(group) {
		if err := wait.Sleep(ctx, job.MinBackoff); err != nil {
			return 0, err
		}
	}
	eligible := slices.DeleteFunc(b.roster.Eligible(group), func(s servers.Snapshot) bool { return time.Since(s.FailedMove) < avoidFor })
	if len(eligible) < 2 {
		return 0, nil
	}
	loads := servers.Loads(eligible)
	for _, t := range policy.EvenCounts(loads, strict) {
		n, err := b.transfer(ctx, t, eligible[t.From], eligible[t.To], paused)
		if moved += n; err != nil {
			return moved, inTable(t.Table, err)
		}
	}
	// Rates take a few reports to follow a move, so a requested balance, whose rounds come at once, moves for load only once.
	if moved > 0 || (strict && job.Of(ctx).Status().GetChanged()) || paused() {
		return moved, nil
	}
	if route, to, ok := policy.EvenLoad(loads, b.minLoadGap); ok {
		moved, err = b.procedures.TryMove(ctx, []region.Route{route}, eligible[to:to+1], "to even out load")
		return moved, inTable(route.Table, err)
	}
	return 0, nil
}

// transfer moves up to t.Count regions of a table from one server to another.
func (b *Balancer) transfer(ctx context.Context, t policy.Transfer, from, to servers.Snapshot, paused func() bool) (moved int, err error) {
	for page, err := range b.tables.Pages(ctx, systable.RowsOf(t.Table, region.Range{}, from.StartCode)) {
		if err != nil {
			return moved, err
		}
		page = slices.DeleteFunc(page, func(route region.Route) bool { return policy.UpsetsLoad(route, from.Load, to.Load, b.minLoadGap) })
		for len(page) > 0 {
			if moved == t.Count || paused() {
				return moved, nil
			}
			batch := page[:min(len(page), t.Count-moved, reshape.MoveBatchRegions)]
			n, err := b.procedures.TryMove(ctx, batch, []servers.Snapshot{to}, "to even out regions")
			if moved, page = moved+n, page[len(batch):]; err != nil {
				return moved, err
			}
		}
	}
	return moved, nil
}
