package gateway_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func TestAGatewayReadsTheCatalogAndTheIndex(t *testing.T) {
	ctx := t.Context()
	cluster, err := node.StartStandalone(ctx, node.Config{Listen: "127.0.0.1:0", Data: t.TempDir(), Servers: 2})
	must(t, err)
	defer cluster.Crash()
	c, err := client.Dial(ctx, cluster.Address())
	must(t, err)
	defer c.Close()
	pool := rpc.NewPool(rpc.Credentials{})
	defer pool.Close()
	servers := cluster.Addresses()[1:]
	g, admin := wire.NewGatewayClient(pool.Conn(servers[0])), c.Admin()

	_, err = admin.PauseBalancer(ctx)
	must(t, err)
	must(t, admin.CreateTable(ctx, "t", client.TableSpec{SplitKeys: []string{"b", "d", "f", "h"}}))
	must(t, admin.CreateTable(ctx, "t1", client.TableSpec{}))
	must(t, admin.CreateView(ctx, "inner", "t", region.Range{Start: "c", End: "g"}))
	must(t, admin.CreateView(ctx, "exact", "t", region.Range{Start: "b", End: "d"}))
	for _, key := range []string{"d", "e"} {
		_, err = admin.Split(ctx, region.MetaTable, meta.Boundary("t", key))
		must(t, err)
	}

	t.Run("regions are counted across the regions of the index", func(t *testing.T) {
		for table, want := range map[string]uint64{"t": 5, "default:t1": 1, "inner": 3, "exact": 1, region.MetaTable: 3, region.RootTable: 1} {
			if info, err := g.Describe(ctx, &wire.DescribeRequest{Table: table, Count: true}); err != nil || info.GetRegions() != want {
				t.Errorf("%s: got %v, %v; want %d regions", table, info, err, want)
			}
		}
	})

	t.Run("a route that was refused is looked up again", func(t *testing.T) {
		request := &wire.LocateRequest{Table: "t", Keys: [][]byte{[]byte("z"), []byte("c")}}
		before, err := g.Locate(ctx, request)
		must(t, err)
		stale := before.GetRoutes()[1]
		other := servers[1-slices.Index(servers, stale.GetServer())]
		_, err = admin.Move(ctx, "t", "c", other)
		must(t, err)
		request.RefusedEpoch = stale.GetEpoch()
		after, err := g.Locate(ctx, request)
		must(t, err)
		if routes := after.GetRoutes(); string(routes[0].GetStart()) != "h" || string(routes[1].GetStart()) != "b" || routes[1].GetServer() != other {
			t.Errorf("got %v, want the regions at h and at b, that one on %s", routes, other)
		}
	})

	t.Run("bad requests are refused by kind", func(t *testing.T) {
		_, absent := g.Describe(ctx, &wire.DescribeRequest{Table: "absent"})
		_, unlocated := g.Locate(ctx, &wire.LocateRequest{Table: "absent", Keys: [][]byte{nil}})
		if !errors.Is(absent, region.ErrNoTable) || !errors.Is(unlocated, region.ErrNoTable) {
			t.Errorf("got %v and %v, want ErrNoTable", absent, unlocated)
		}
		_, misnamed := g.Describe(ctx, &wire.DescribeRequest{Table: "a,b"})
		_, excessive := g.Locate(ctx, &wire.LocateRequest{Table: "t", Keys: make([][]byte, 10_001)})
		if !errors.Is(misnamed, region.ErrInvalid) || !errors.Is(excessive, region.ErrInvalid) {
			t.Errorf("got %v and %v, want ErrInvalid", misnamed, excessive)
		}
	})

	t.Run("tables come in pages, in order, after the system's", func(t *testing.T) {
		want := []string{region.RootTable, region.MetaTable, region.CatalogTable, region.HistoryTable, "exact", "inner", "t", "t1"}
		var creates errgroup.Group
		creates.SetLimit(16)
		for i := range 260 {
			name := fmt.Sprintf("v%03d", i)
			want = append(want, name)
			creates.Go(func() error { return admin.CreateView(ctx, name, "t1", region.Range{}) })
		}
		must(t, creates.Wait())
		var got []string
		pages := 0
		for request := (&wire.TablesRequest{System: true, Count: true}); pages == 0 || request.After != ""; pages++ {
			page, err := g.Tables(ctx, request)
			must(t, err)
			for _, info := range page.GetTables() {
				if got = append(got, info.GetName()); info.GetRegions() == 0 {
					t.Errorf("%s has no regions", info.GetName())
				}
			}
			request.After = page.GetResume()
		}
		if !slices.Equal(got, want) || pages != 2 {
			t.Errorf("got %v in %d pages, want %v in 2", got, pages, want)
		}
	})
}
