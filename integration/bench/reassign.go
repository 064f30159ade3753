package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

// A loss is the death of one server, which holds a region of .META., under a large table.
type loss struct{ regions, servers, watchers int }

// reassign times the cluster until no route names a server that was killed.
func reassign(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	regions, watchers := sized(t, 1_000_000, 3000), sized(t, 1000, 10)
	small, large, err := grow(regions, func(regions int) (figures, error) { return loss{regions, regionServers, 0}.once(ctx, t, zooKeeper) })
	if err != nil {
		return err
	}
	work := "failover of 1 server in 3: " + counted(regions, "region")
	t.report(row{work, seconds, large["failover"], small["failover"], counted(regions/10, "region"), tenfold})
	t.report(row{work, seconds, large["failover"], large["warm"] + 1, "warming a cache, and 1 s", atMost(1)})
	wide, err := loss{regions, 12, 0}.once(ctx, t, zooKeeper)
	if err != nil {
		return err
	}
	t.report(row{"failover of 1 server in 12", seconds, wide["failover"], large["failover"], "1 in 3", atMost(0.5)})
	watched, err := loss{regions, regionServers, watchers}.once(ctx, t, zooKeeper)
	if err != nil {
		return err
	}
	t.report(row{fmt.Sprintf("failover until %d watchers of a key each have all heard", watchers), seconds, watched["failover"], large["failover"], "no watchers", target{}})
	t.report(limited("watchers that had to list again", digits, watched["resets"], 0))
	t.report(limited("live servers taken for dead", digits, large["false verdicts"]+wide["false verdicts"]+watched["false verdicts"], 0))
	return nil
}

func (l loss) once(ctx context.Context, t *trial, zooKeeper string) (figures, error) {
	defer t.scope()()
	f, err := t.fleet(ctx, zooKeeper)
	for err == nil && len(f.servers) < l.servers {
		err = f.addServer(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(f.Admin().CreateTable(ctx, "t", client.TableSpec{Regions: uint64(l.regions)}), f.settle(ctx)); err != nil {
		return nil, err
	}
	result := figures{}
	result["warm"], err = timed(func() error { return second(f.Table("t").Warm(ctx, region.Range{})) })()
	victim, ownerErr := f.metaOwner(ctx)
	if err := cmp.Or(err, ownerErr); err != nil {
		return nil, err
	}
	w := startWatchers(ctx, f.Table("t"), l.watchers, victim)
	defer w.stop()
	result["failover"], err = t.profiled(fmt.Sprint(l), timed(func() error {
		f.servers[victim].kill()
		// The master lists a dead server for as long as a row names it.
		return await(ctx, "the master to forget "+victim, 20*time.Millisecond, func() (bool, error) {
			servers, err := f.Admin().Servers(ctx)
			return w.misled.Load() == 0 && !slices.ContainsFunc(servers, func(s client.ServerInfo) bool { return s.Server == victim }), cmp.Or(err, context.Cause(w.ctx))
		})
	}))()
	if result["resets"] = float64(w.resets.Load()); err != nil {
		return nil, err
	}
	verdicts, err := f.logged(verdictMessage)
	if result["false verdicts"] = float64(verdicts - 1); err != nil {
		return nil, err
	}
	for r, err := range f.Table("t").Routes(ctx, region.Range{}) {
		if err != nil {
			return nil, err
		}
		if r.Server == victim || r.Server == "" {
			return nil, fmt.Errorf("the failover left %v", r)
		}
	}
	return result, nil
}

// watchers each follow one key. misled counts those whose route names a server.
type watchers struct {
	ctx            context.Context
	stop           func()
	misled, resets atomic.Int64
}

// startWatchers returns once all have their routes.
func startWatchers(ctx context.Context, table *client.Table, n int, server string) *watchers {
	ctx, cancel := context.WithCancelCause(ctx)
	var running, listing sync.WaitGroup
	w := &watchers{ctx: ctx, stop: func() {
		cancel(nil)
		running.Wait()
	}}
	for i := range n {
		listing.Add(1)
		running.Go(func() {
			listed, misled := sync.OnceFunc(listing.Done), int64(0)
			defer listed()
			for event, err := range table.Watch(ctx, region.Range{Start: rowKey(i), End: rowKey(i) + "\x00"}) {
				switch {
				case err != nil:
					cancel(err)
				case event.Kind == client.EventSynced:
					listed()
				case event.Kind == client.EventReset:
					w.resets.Add(1)
				case event.Route.Server == server:
					w.misled.Add(1 - misled)
					misled = 1
				default:
					w.misled.Add(-misled)
					misled = 0
				}
			}
		})
	}
	listing.Wait()
	return w
}
