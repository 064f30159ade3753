// What the Go snippets of the manual take for granted.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/clustertest"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

var (
	ctx       = context.Background()
	address   = os.Args[1]
	c, err    = client.Dial(ctx, address)
	orders    = c.Table("shop:orders")
	key       = "order-1042"
	handler   counters
	server    *regionserver.Server
	t         *testing.T
	seq       uint64
	myAddress string
	caller    string
	query     string
	reply     string

	_ = clustertest.Start
	_ = fmt.Println
	_ region.Route
)

type counters struct{ regionserver.Handler }

func (counters) add(context.Context, uint64, string, string, uint64) (string, error) { return "", nil }

func call(context.Context, string, string) (string, error) { return "", nil }
func callMyServer(context.Context, string, string) error   { return nil }

func run(snippets ...func() error) {
	for i, snippet := range snippets {
		if err := snippet(); err != nil {
			log.Fatalf("snippet %d: %v", i, err)
		}
	}
}
