package rebuild

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/salvage"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

// surveyedAtOnce bounds how many shards have their journals in memory.
const surveyedAtOnce = 8

// addTable adds what the master has to know of one table, and the procedures that make its rows whole.
func (b *builder) addTable(ctx context.Context, table catalog.Entry, routes []region.Route) error {
	if table.State == catalog.Dropping || table.State == catalog.Restoring { // Its restore is run again from the start.
		b.addProcedure(table, change.Drop, change.Change{})
		return nil
	}
	live, retired, err := b.survey(ctx, table)
	if err != nil {
		return err
	}
	blank := change.Placement(region.Region{Table: table.Name, UID: table.UID, ID: b.state.Counters.RegionID(table.Name, time.Now())}, table.Group, "")
	p := plan(routes, live, retired, blank)
	for _, c := range p.changes {
		b.addProcedure(table, change.Failover, c)
	}
	if table.State == catalog.Creating { // With all its regions made, it only has to be shown.
		b.addProcedure(table, change.Create, change.Change{})
	}
	for route, predecessors := range p.unopened {
		b.add(b.state.Predecessors.Put(state.RegionKey(route), rpc.Pack(predecessors)))
	}
	for _, r := range retired {
		b.add(b.state.Retired.Put(state.RegionKey(r), rpc.WireRoute(r)))
	}
	if slices.ContainsFunc(routes, func(r region.Route) bool { return r.Server == "" }) {
		b.add(b.state.Unassigned.Put(state.TableKey(table.UID), &wire.Vacancy{Table: table.Name, Uid: table.UID, Group: table.Group}))
	}
	if len(live)+len(retired) > 0 && !region.IsSystem(table.Name) { // A restore or a migration may have left any region sealed.
		b.add(b.state.Sealed.Put(state.RegionKey(blank), rpc.WireRoute(blank)))
	}
	return nil
}

// survey returns a table's shards, as routes with no server.
func (b *builder) survey(ctx context.Context, table catalog.Entry) (live, retired []region.Route, err error) {
	shards, err := salvage.Shards(ctx, b.store, table.UID)
	if err != nil {
		return nil, nil, err
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(surveyedAtOnce)
	for _, s := range shards {
		group.Go(func() error {
			counts, isRetired, err := b.examine(ctx, s)
			mu.Lock()
			defer mu.Unlock()
			if route := change.Placement(s.Region, table.Group, ""); counts && isRetired {
				retired = append(retired, route)
			} else if counts {
				live = append(live, route)
			}
			return err
		})
	}
	err = group.Wait()
	return live, retired, err
}

// examine reports whether a shard is one that the master has to know of, as a damaged one is.
func (b *builder) examine(ctx context.Context, s shard.Description) (counts, retired bool, err error) {
	switch {
	case s.Table == "":
		return false, false, nil
	case s.Retired: // Of one that was dropped, before the table was restored, only fences are left.
		_, counts, err = shard.Retired(ctx, b.store, s.Region)
	default: // Its owner may have died just before it said that it had retired.
		counts = true
		s.Retired, err = shard.Verify(ctx, b.store, s.Region, false)
	}
	if errors.Is(err, region.ErrDamaged) {
		return true, s.Retired, nil
	}
	return counts, s.Retired, err
}

// A tablePlan is what a table needs for its rows to cover it once, with regions that can open.
type tablePlan struct {
	changes  []change.Change
	unopened map[region.Route][]region.Route // the predecessors of each row that has yet to inherit from them
}

// plan takes the newest region that is known of any keys, be it by a row or by a shard. A row that this
// leaves out was being split or merged. Its keys that have no successor yet get one, like blank.
func plan(routes, live, retired []region.Route, blank region.Route) tablePlan {
	hasShard, isRetired, hasRow := map[region.Region]bool{}, map[region.Region]bool{}, map[region.Region]bool{}
	for _, r := range retired {
		isRetired[r.Region] = true
	}
	for _, r := range routes {
		hasRow[r.Region] = true
	}
	known := slices.DeleteFunc(slices.Clone(routes), func(r region.Route) bool { return isRetired[r.Region] })
	for _, r := range live {
		if hasShard[r.Region] = true; !hasRow[r.Region] {
			known = append(known, r)
		}
	}
	tiles := tiling.Add(nil, known...)
	for _, gap := range tiling.Gaps(tiles, region.Range{}) {
		blank.Range = gap
		tiles = tiling.Add(tiles, blank)
	}

	m, isTile := tablePlan{unopened: map[region.Route][]region.Route{}}, map[region.Region]bool{}
	var pending []region.Route // the tiles that lack a row, and the rows that are no tile
	for _, r := range tiles {
		if isTile[r.Region] = true; !hasRow[r.Region] {
			pending = append(pending, r)
		} else if r.Server == "" && !hasShard[r.Region] {
			if older := predecessors(r, retired); len(older) > 0 {
				m.unopened[r] = older
			}
		}
	}
	for _, r := range routes {
		if !isTile[r.Region] {
			pending = append(pending, r)
		}
	}
	for _, group := range tiling.Groups(pending) {
		c := change.Change{Kind: change.Split, Phase: change.Closing}
		for _, r := range group {
			if isTile[r.Region] {
				c.To = append(c.To, r)
			} else {
				c.From = append(c.From, r)
			}
		}
		if c.Predecessors = c.From; len(c.From) == 0 {
			c.Kind, c.Phase = change.Create, change.Placing
		}
		m.changes = append(m.changes, c)
	}
	return m
}

// predecessors returns the retired shards that a region was made from: the newest that are older than it.
func predecessors(r region.Route, retired []region.Route) []region.Route {
	return tiling.Add(nil, slices.DeleteFunc(tiling.Overlapping(retired, r.Range), func(p region.Route) bool { return p.ID >= r.ID })...)
}
