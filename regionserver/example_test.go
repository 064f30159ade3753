package regionserver_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// rooms would load and save the state of a range of keys.
type rooms struct{}

func (rooms) Open(_ context.Context, a regionserver.Assignment) error {
	fmt.Printf("open %q\n", a.Route.Range)
	return nil
}

func (rooms) Close(_ context.Context, r regionserver.Release) error {
	fmt.Printf("close %q, %v\n", r.Route.Range, r.Reason)
	return nil
}

func Example() {
	ctx := context.Background()
	cluster, stop := startCluster(ctx)
	defer stop()

	srv, err := regionserver.Join(ctx, regionserver.Config{Cluster: cluster, Group: "games", Endpoint: "games-1:8080"}, rooms{})
	check(err)
	c, err := client.Dial(ctx, cluster)
	check(err)
	check(c.Admin().CreateTable(ctx, "rooms", client.TableSpec{Group: "games"}))

	// Each request goes through Serve. Give r.Epoch to your own storage, as a fence.
	check(srv.Serve(ctx, "rooms", "lobby", func(_ context.Context, r region.Route) error {
		fmt.Println("lobby is served by", r.Endpoint)
		return nil
	}))

	check(srv.Shutdown(ctx))
	err = srv.Serve(ctx, "rooms", "lobby", func(context.Context, region.Route) error { return nil })
	fmt.Println(errors.Is(err, region.ErrStaleRoute), region.HTTPStatus(err))
	check(c.Close())
	// Output:
	// open {"" ""}
	// lobby is served by games-1:8080
	// close {"" ""}, moving
	// true 421
}

// startCluster does what "rootmeta standalone" does.
func startCluster(ctx context.Context) (address string, stop func()) {
	dir, err := os.MkdirTemp("", "rootmeta-example-")
	check(err)
	cluster, err := node.StartStandalone(ctx, node.Config{Data: dir, Listen: "127.0.0.1:0", Servers: 1})
	check(err)
	return cluster.Address(), func() { check(errors.Join(cluster.Shutdown(ctx), os.RemoveAll(dir))) }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
