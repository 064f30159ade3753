package main

import (
	"context"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rootmeta/rootmeta/internal/rpc/rpcserver"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// emptyServer does nothing, with the gRPC settings of a real node. It is the floor for any call.
type emptyServer struct {
	wire.UnimplementedGatewayServer
}

func (emptyServer) Cluster(context.Context, *wire.ClusterRequest) (*wire.ClusterResponse, error) {
	return &wire.ClusterResponse{}, nil
}

func serveEmpty() error {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := rpcserver.New()
	wire.RegisterGatewayServer(server, emptyServer{})
	fmt.Println("ready", listener.Addr())
	return server.Serve(listener)
}

// emptyCall starts an empty server, and returns a function that calls it over a bare connection.
func (t *trial) emptyCall(ctx context.Context) (func(int) error, error) {
	cmd, err := self(roleEmpty)
	if err != nil {
		return nil, err
	}
	p, err := t.start("empty", cmd)
	if err != nil {
		return nil, err
	}
	address, err := p.address(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := t.bareConn(address)
	if err != nil {
		return nil, err
	}
	gateway := wire.NewGatewayClient(conn)
	return func(int) error {
		_, err := gateway.Cluster(ctx, &wire.ClusterRequest{})
		return err
	}, nil
}

// bareConn has fixed windows, which spare it the pings that size them.
func (t *trial) bareConn(address string) (*grpc.ClientConn, error) {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(1<<20), grpc.WithStaticConnWindowSize(4<<20))
	if err == nil {
		t.cleanup(func() { _ = conn.Close() }) // Nothing is in flight.
	}
	return conn, err
}
