package reach_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer/autosharding"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/rootmeta/rootmeta/examples/presence/pb"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/autoshard"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/regionserver/grpckit"
)

func TestAStockClientGoesStraightToTheOwner(t *testing.T) {
	f := startFleet(t, overGRPC)
	names, state := manual.NewBuilderWithScheme("fleet"), resolver.State{}
	for name := range f.members {
		state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: name}}})
	}
	names.InitialState(state)
	node := plain(t, f.Servers()[0])
	rooms := pb.NewPresenceClient(plain(t, "fleet:///", grpc.WithResolvers(names),
		grpc.WithClientConnProvider(func(string) (grpc.ClientConnInterface, func(), error) { return node, func() {}, nil }),
		grpc.WithDefaultServiceConfig(fmt.Sprintf(`{"loadBalancingConfig": [{%q: {"channelFactoryKey": "rootmeta", "autoshardingTarget": %q, "keyHeaderName": %q}}]}`,
			autosharding.Name, table, grpckit.KeyHeader))))
	f.upheaval("porch", func() {
		for _, key := range []string{"attic", "porch"} {
			harness.Eventually(t, "the owner of "+key+" to answer", func() bool {
				members, err := rooms.Announce(grpckit.WithKey(t.Context(), key), &pb.Visit{})
				return err == nil && members.GetNames()[0] == f.owner(key).name
			})
		}
	})
}

func TestATablePastTheProtocolsLimitsIsRefusedWithTheReason(t *testing.T) {
	f := startFleet(t, overGRPC)
	f.owner("k")
	must(t, f.Split(table, strings.Repeat("k", 513)))
	for target, want := range map[string]string{table: "boundary of 513 bytes", "absent": "absent", "": "must name a table"} {
		stream, err := plain(t, f.Master()).NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, autoshard.Method)
		must(t, err)
		must(t, stream.SendMsg(&wire.ShardingRequest{Subscription: &wire.ShardingRequest_Subscription{Target: target}}))
		if err := stream.RecvMsg(&wire.ShardingResponse{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", target, err)
		}
	}
}
