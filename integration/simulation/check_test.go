package simulation

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func TestCheckWaitsOutASplitInFlight(t *testing.T) {
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.did(s.admin.Split(s.ctx, region.MetaTable, meta.Boundary(table, "m")))
		var checked func()
		s.atEdit(true, func(message) error { // The parent and the right daughter overlap.
			checked = s.meanwhile(func() error {
				faults, err := s.admin.Check(s.ctx)
				if len(faults) > 0 {
					s.t.Errorf("check found %+v", faults)
				}
				return err
			})
			time.Sleep(2 * time.Second)
			return nil
		})
		s.did(s.admin.Split(s.ctx, table, "m"))
		checked()
	})
}

func TestCheckFindsRowsThatWereTamperedWith(t *testing.T) {
	type rows = []region.Route
	changed := func(r region.Route, change func(*region.Route)) rows {
		change(&r)
		return rows{r}
	}
	for name, c := range map[string]struct {
		tamper func(rows) (put, del rows)
		want   []string
	}{
		"a hole at the start": {func(r rows) (_, _ rows) { return nil, r[:1] }, []string{"hole", "orphan", "stray"}},
		"a hole at the end":   {func(r rows) (_, _ rows) { return nil, r[2:] }, []string{"hole", "stray"}},
		"no rows at all":      {func(r rows) (_, _ rows) { return nil, r }, []string{"hole", "orphan", "stray"}},
		"an overlap": {func(r rows) (_, _ rows) {
			return changed(r[1], func(r *region.Route) { r.Start, r.Epoch = "mm", 999 }), nil
		}, []string{"not_served", "overlap"}},
		"a wrong epoch": {func(r rows) (_, _ rows) {
			return changed(r[1], func(r *region.Route) { r.Epoch = 999 }), nil
		}, []string{"not_served", "stray"}},
		"a row of no table": {func(r rows) (_, _ rows) {
			return changed(r[1], func(r *region.Route) { r.Table = "ghost" }), nil
		}, []string{"not_served", "orphan"}},
	} {
		t.Run(name, func(t *testing.T) {
			stage(t, node.Config{}, client.TableSpec{SplitKeys: []string{"m", "t"}}, func(s *scene) {
				s.put("a", "written")
				put, del := c.tamper(s.routes(table))
				index := s.route(region.MetaTable, "")
				s.did(wire.NewIndexClient(s.pool.Conn(index.Server)).Edit(s.ctx, &wire.EditRequest{
					Target: rpc.Target(index, ""), Mark: &wire.Mark{Term: 1000}, Put: rpc.Pack(put), Delete: rpc.Pack(del),
				}))
				faults, err := s.admin.Check(s.ctx)
				s.must(err)
				var kinds []string
				for _, fault := range faults {
					kinds = append(kinds, fault.Kind)
				}
				if slices.Sort(kinds); !slices.Equal(slices.Compact(kinds), c.want) {
					s.t.Errorf("check found %+v, want %v", faults, c.want)
				}
			})
		})
	}
}

func TestCheckDoesNotWaitForTheStoreOnceForEachShard(t *testing.T) {
	const splits, latency = 200, 20 * ms
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, newWorld(t, 1, node.Config{}, true))
		s.did(s.admin.PauseBalancer(s.ctx))
		s.must(s.admin.CreateTable(s.ctx, table, client.TableSpec{}))
		for n := range splits {
			s.put(fmt.Sprintf("%03d", n), "1")
			s.did(s.admin.Split(s.ctx, table, fmt.Sprintf("%03d", n+1)))
		}
		var lists atomic.Int64
		master := s.leader()
		s.onStore.Store(new(func(p *process, call store.Call) error {
			if p == master && call.Op == "list" && !call.Done {
				lists.Add(1)
				time.Sleep(latency)
			}
			return nil
		}))
		began := time.Now()
		s.expectFaults(s.admin.Check, nil)
		if took := time.Since(began); lists.Load() < 2*splits || took > splits*latency/4 {
			t.Errorf("a check with %d listings took %v", lists.Load(), took)
		}
	})
}
