package master

import (
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// shunFor is how long the balancer sends nothing to a server where a move has failed.
	shunFor = time.Minute
	// mostBalanceRounds bounds a requested balance in a cluster that keeps changing.
	mostBalanceRounds = 8
)

// leastLoadGap is the difference in requests a second between servers that is worth a move.
func (r *reign) leastLoadGap() float64 { return r.config.SplitRate / 10 }

// balanceNow evens the cluster out for a user, whether or not the autopilot is paused.
func (r *reign) balanceNow(ctx context.Context) error {
	for range mostBalanceRounds {
		if moved, err := r.balance(ctx, true, func() bool { return true }); err != nil || moved == 0 {
			return err
		}
	}
	return nil
}

// balance makes one round of moves in each group, for as long as allowed says so.
func (r *reign) balance(ctx context.Context, strict bool, allowed func() bool) (moved int, err error) {
	release, err := r.locks.acquire(ctx, rangeLock(":balance", region.Range{}))
	if err != nil {
		return 0, err
	}
	defer release()
	var groups []string
	for _, s := range r.roster.live() {
		groups = append(groups, s.group)
	}
	slices.Sort(groups)
	for _, group := range slices.Compact(groups) {
		n, err := r.balanceGroup(ctx, group, strict, allowed)
		if moved += n; err != nil {
			return moved, err
		}
	}
	return moved, nil
}

func (r *reign) balanceGroup(ctx context.Context, group string, strict bool, allowed func() bool) (moved int, err error) {
	for r.gathering(group) {
		if err := wait.Sleep(ctx, firstBackoff); err != nil {
			return 0, err
		}
	}
	servers := slices.DeleteFunc(r.takers(group), func(s sighting) bool { return time.Since(s.failedMove) < shunFor })
	if len(servers) < 2 {
		return 0, nil
	}
	holdings := make([]holding, len(servers))
	for i, s := range servers {
		holdings[i] = holdingOf(s)
	}
	for _, s := range evenCounts(holdings, strict) {
		movable := func(route region.Route) bool {
			return !upsetsLoad(route, holdings[s.from], holdings[s.to], r.leastLoadGap())
		}
		n, err := r.shift(ctx, s, servers, movable, allowed)
		if moved += n; err != nil {
			return moved, inTable(s.table, err)
		}
	}
	// Rates take a few reports to follow a move, so a requested balance, whose rounds come at once, moves for load only once.
	if moved > 0 || (strict && jobOf(ctx).report().GetChanged()) || !allowed() {
		return moved, nil
	}
	if route, to, ok := evenLoad(holdings, r.leastLoadGap()); ok {
		moved, err = r.moveAway(ctx, []region.Route{route}, servers[to:to+1], "to even out load")
		jobOf(ctx).advance(moved)
		return moved, inTable(route.Table, err)
	}
	return 0, nil
}

// shift moves up to s.count regions of a table from one server to another.
func (r *reign) shift(ctx context.Context, s shift, servers []sighting, movable func(region.Route) bool, allowed func() bool) (moved int, err error) {
	l := rowsOf(s.table, region.Range{})
	l.startCodes = []uint64{servers[s.from].startCode}
	for page, err := range r.pages(ctx, l) {
		if err != nil {
			return moved, err
		}
		page = slices.DeleteFunc(page, func(route region.Route) bool { return !movable(route) })
		for len(page) > 0 {
			if moved == s.count || !allowed() {
				return moved, nil
			}
			batch := page[:min(len(page), s.count-moved, moveBatchRegions)]
			n, err := r.moveAway(ctx, batch, servers[s.to:s.to+1], "to even out regions")
			jobOf(ctx).advance(n)
			if moved, page = moved+n, page[len(batch):]; err != nil {
				return moved, err
			}
		}
	}
	return moved, nil
}
