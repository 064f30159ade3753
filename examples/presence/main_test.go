package main

import (
	"net"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/examples/presence/pb"
	"github.com/rootmeta/rootmeta/integration/clustertest"
)

func TestAWatcherSeesAMemberArrive(t *testing.T) {
	cluster := clustertest.Start(t, clustertest.Config{Servers: 1})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	check(cluster.Client().Admin().CreateTable(t.Context(), table, client.TableSpec{Group: table}))
	ended := make(chan error)
	go func() { ended <- serve(t.Context(), cluster.Address(), listener) }()
	t.Cleanup(func() { check(<-ended) })

	rooms := dial(cluster.Client())
	watch, err := rooms.Watch(t.Context(), &pb.Visit{Key: "porch"})
	check(err)
	for _, want := range [][]string{nil, {"cat"}} {
		if members, err := watch.Recv(); err != nil || !slices.Equal(members.GetNames(), want) {
			t.Fatalf("got %v, %v; want %v", members, err, want)
		}
		_, err = rooms.Announce(t.Context(), &pb.Visit{Key: "porch", Member: "cat"})
		check(err)
	}
}
