package reach_test

import (
	"context"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/examples/presence/pb"
	"github.com/rootmeta/rootmeta/integration/clustertest"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
	"github.com/rootmeta/rootmeta/regionserver/grpckit"
)

const table = "rooms"

var must = harness.Must

// A member is one copy of a service, which answers with its own name, over gRPC or over HTTP.
type member struct {
	pb.UnimplementedPresenceServer
	*regionserver.Server
	name  string
	stop  func()
	opens chan regionserver.Assignment
}

func (m *member) Open(_ context.Context, a regionserver.Assignment) error {
	m.opens <- a
	return nil
}

func (m *member) Close(context.Context, regionserver.Release) error { return nil }

func (m *member) Announce(_ context.Context, v *pb.Visit) (*pb.Members, error) {
	switch v.GetMember() {
	case "invalid":
		return nil, region.Errorf(region.ErrInvalid, "no such member")
	case "own status":
		return nil, status.Error(codes.OutOfRange, "the program's own")
	}
	return &pb.Members{Names: []string{m.name}}, nil
}

func (m *member) Watch(_ *pb.Visit, stream grpc.ServerStreamingServer[pb.Members]) error {
	if err := stream.Send(&pb.Members{Names: []string{m.name}}); err != nil {
		return err
	}
	<-stream.Context().Done()
	return stream.Context().Err()
}

// A fleet is a cluster and three members.
type fleet struct {
	*clustertest.Cluster
	t       *testing.T
	table   *client.Table
	members map[string]*member
}

func startFleet(t *testing.T, serve func(*member, net.Listener) (stop func())) *fleet {
	t.Parallel()
	f := &fleet{Cluster: clustertest.Start(t, clustertest.Config{Servers: 1}), t: t, members: map[string]*member{}}
	f.table = f.Client().Table(table)
	must(t, f.Client().Admin().CreateTable(t.Context(), table, client.TableSpec{Group: table}))
	for range 3 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		m := &member{name: listener.Addr().String(), opens: make(chan regionserver.Assignment, 1000)}
		m.Server, err = f.Join(regionserver.Config{Group: table, Endpoint: m.name, Grace: 200 * time.Millisecond}, m)
		must(t, err)
		m.stop, f.members[m.name] = serve(m, listener), m
		t.Cleanup(m.stop)
	}
	return f
}

func overGRPC(m *member, listener net.Listener) func() {
	server := grpc.NewServer(grpckit.ServerOptions(m.Server, table)...)
	pb.RegisterPresenceServer(server, m)
	go func() { _ = server.Serve(listener) }()
	return server.Stop
}

func (f *fleet) owner(key string) (owner *member) {
	f.t.Helper()
	harness.Eventually(f.t, "an owner", func() bool {
		for r, err := range f.table.Routes(f.t.Context(), region.Range{Start: key, End: key + "\x00"}) {
			must(f.t, err)
			owner = f.members[r.Server]
		}
		return owner != nil
	})
	return owner
}

func (f *fleet) moveAway(key string) *member {
	f.t.Helper()
	from := f.owner(key)
	for name, m := range f.members {
		if m != from {
			must(f.t, f.Move(table, key, name))
			return m
		}
	}
	panic("no other member")
}

func (f *fleet) killOwner(key string) {
	m := f.owner(key)
	m.stop()
	must(f.t, f.Kill(m.name))
	delete(f.members, m.name)
}

// upheaval calls after following each of a move, a split, another move and a kill.
func (f *fleet) upheaval(key string, after func()) {
	f.t.Helper()
	after()
	f.moveAway(key)
	after()
	must(f.t, f.Split(table, "m"))
	after()
	f.moveAway(key)
	after()
	f.killOwner(key)
	after()
}
