package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

func Example() {
	address, stop := exampleCluster() // with a table orders, split at order-1000
	defer stop()

	ctx := context.Background()
	c, err := client.Dial(ctx, address)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer c.Close()

	orders := c.Table("orders")
	for _, key := range []string{"order-1042", "order-1043"} {
		route, hops, err := orders.Explain(ctx, key)
		fmt.Printf("%s: region from %s, %d calls, %v\n", key, route.Start, len(hops), err)
	}

	// Do is for calling a server of your own. It looks up again if that server refuses the route.
	err = orders.Do(ctx, "order-7", func(_ context.Context, r region.Route) error {
		fmt.Println("calling the owner of the region from", r.Start)
		return nil
	})
	fmt.Println(err)
	// Output:
	// order-1042: region from order-1000, 3 calls, <nil>
	// order-1043: region from order-1000, 0 calls, <nil>
	// calling the owner of the region from order-1000
	// <nil>
}

func ExampleTable_Put() {
	address, stop := exampleCluster()
	defer stop()

	ctx := context.Background()
	c, err := client.Dial(ctx, address)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer c.Close()

	orders := c.Table("orders")
	for _, state := range []string{"new", "paid"} {
		_, err := orders.Put(ctx, "order-1042", map[string]string{"state": state}, client.IfVersion(0))
		fmt.Println("already there:", errors.Is(err, region.ErrConflict))
	}
	for row, err := range orders.Scan(ctx, region.Prefix("order-")) {
		fmt.Println(row.Key, row.Columns, err)
	}
	// Output:
	// already there: false
	// already there: true
	// order-1042 map[state:new] <nil>
}

func exampleCluster() (address string, stop func()) {
	f := onLoopback(outsideATest{})
	f.create("orders", "order-1000")
	return f.nodes[gatewayNode], func() {
		for _, server := range f.servers {
			server.Stop()
		}
	}
}

// outsideATest is as much of a test as starting the fake cluster needs.
type outsideATest struct{ testing.TB }

func (outsideATest) Helper()           {}
func (outsideATest) Cleanup(func())    {}
func (outsideATest) Fatal(args ...any) { log.Panic(args...) }
