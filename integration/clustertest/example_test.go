package clustertest_test

import (
	"context"
	"fmt"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/clustertest"
)

func Example() {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	cluster, err := clustertest.New(clustertest.Config{}) // In a test: clustertest.Start(t, …).
	must(err)
	defer cluster.Close()

	ctx, orders := context.Background(), cluster.Client().Table("orders")
	must(cluster.Client().Admin().CreateTable(ctx, "orders", client.TableSpec{}))
	_, err = orders.Put(ctx, "order-7", map[string]string{"state": "paid"})
	must(err)

	doomed := cluster.Servers()[0]
	must(cluster.Split("orders", "order-5"))
	must(cluster.Move("orders", "order-7", doomed))
	must(cluster.Kill(doomed))

	row, err := orders.Get(ctx, "order-7") // It waits for the failover.
	must(err)
	fmt.Println(row.Columns["state"])
	// Output: paid
}
