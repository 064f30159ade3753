// Presence is a gRPC service that knows who is in each room. Run any number of copies, after
// `rootmeta create presence --group presence`. With the arguments ROOM and MEMBER it is a caller instead.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os/signal"
	"syscall"
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/examples/presence/pb"
	"github.com/rootmeta/rootmeta/regionserver"
	"github.com/rootmeta/rootmeta/regionserver/grpckit"
)

const table = "presence"

// serve and dial are all that it takes to shard the service.
func serve(ctx context.Context, cluster string, listener net.Listener) error {
	state := &rooms{regions: map[uint64]*btree.Map[string, time.Time]{}}
	member, err := regionserver.Join(ctx, regionserver.Config{Cluster: cluster, Group: table, Endpoint: listener.Addr().String()}, state)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpckit.ServerOptions(member, table)...)
	pb.RegisterPresenceServer(server, state)
	context.AfterFunc(ctx, func() { _ = member.Shutdown(context.WithoutCancel(ctx)) }) // It hands the rooms over.
	go func() { <-member.Done(); server.GracefulStop() }()
	fmt.Println("ready", listener.Addr())
	return errors.Join(server.Serve(listener), member.Err())
}

func dial(c *client.Client) pb.PresenceClient {
	return pb.NewPresenceClient(grpckit.NewConn(c.Table(table), grpckit.Config{}))
}

func main() {
	cluster := flag.String("cluster", "127.0.0.1:7600", "the addresses of any rootmeta nodes")
	listen := flag.String("listen", "127.0.0.1:0", "an address at which callers can reach this copy")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	if flag.NArg() == 0 {
		listener, err := net.Listen("tcp", *listen)
		check(err)
		check(serve(ctx, *cluster, listener))
		return
	}
	c, err := client.Dial(ctx, *cluster)
	check(err)
	members, err := dial(c).Announce(ctx, &pb.Visit{Key: flag.Arg(0), Member: flag.Arg(1)})
	check(err)
	fmt.Printf("%q\n", members.GetNames())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
