package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/app/gateway"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// statusOf asks a gateway whose coordinator lists the master m:1, the standby m:2, and the region
// servers a:1 and b:1. Answers are by "address method"; a call that has none hangs.
func statusOf(t *testing.T, answers map[string][]*wire.ServerInfo) (lines []string) {
	t.Helper()
	session := coord.NewEmbedded().Session()
	for server, role := range map[string]string{"m:1": coord.RoleMaster, "m:2": coord.RoleMaster, "a:1": coord.RoleRegionServer, "b:1": coord.RoleRegionServer} {
		must(t, session.Register(t.Context(), coord.Member{Role: role, Server: server, HTTP: "http/" + server}))
	}
	_, _, err := session.Campaign(t.Context(), "m:1")
	must(t, err)
	pool := rpc.NewPool(rpc.Credentials{}, grpc.WithUnaryInterceptor(
		func(ctx context.Context, method string, _, reply any, cc *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
			servers, ok := answers[strings.TrimPrefix(cc.Target(), "passthrough:///")+" "+method]
			if !ok {
				<-ctx.Done()
				return status.FromContextError(ctx.Err()).Err()
			}
			proto.Merge(reply.(proto.Message), &wire.StatusResponse{Servers: servers})
			return nil
		}))
	defer pool.Close()

	reply, err := gateway.New(gateway.Config{Coordinator: session, Pool: pool}).Status(t.Context(), &wire.StatusRequest{})
	must(t, err)
	for _, s := range reply.GetServers() {
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(s.GetRole(), s.GetServer(), s.GetState(), s.GetRegions(), s.GetHttp())))
	}
	return lines
}

func TestStatusMergesTheMastersWordWithTheMembers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := statusOf(t, map[string][]*wire.ServerInfo{
			"m:1 " + wire.Admin_Servers_FullMethodName: {
				{Role: "regionserver", Server: "a:0", State: "up", Regions: 2, Group: "docs"},
				{Role: "regionserver", Server: "a:1", State: "draining", Regions: 5},
				{Role: "regionserver", Server: "c:1", State: "dead"},
			},
			"m:1 " + wire.Gateway_Status_FullMethodName: {{Role: "master", Server: "m:1", State: "up"}},
		})
		want := []string{
			"master m:1 up 0", "standby m:2 dead 0 http/m:2",
			"regionserver a:1 draining 5 http/a:1", "regionserver b:1 dead 0 http/b:1", "regionserver c:1 dead 0", "regionserver a:0 up 2",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestStatusAsksEachMemberWhenTheMasterIsFrozen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := statusOf(t, map[string][]*wire.ServerInfo{
			"m:2 " + wire.Gateway_Status_FullMethodName: {{Role: "standby", Server: "m:2", State: "up"}},
			"a:1 " + wire.Gateway_Status_FullMethodName: {{Role: "regionserver", Server: "a:1", State: "up", Regions: 3}},
			"b:1 " + wire.Gateway_Status_FullMethodName: {{Role: "standby", Server: "b:1", State: "up"}}, // It took the port.
		})
		want := []string{"master m:1 dead 0 http/m:1", "standby m:2 up 0", "regionserver a:1 up 3", "regionserver b:1 dead 0 http/b:1"}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestALeaseIsGrantedOnlyOnTheStoresWord(t *testing.T) {
	files, cut := store.NewMemory().Attach()
	must(t, shard.DeclareDead(t.Context(), files, 7))
	g := gateway.New(gateway.Config{Store: files})
	for startCode, dead := range map[uint64]bool{7: true, 8: false} {
		if reply, err := g.Lease(t.Context(), &wire.Incarnation{StartCode: startCode}); err != nil || reply.GetDead() != dead {
			t.Errorf("start code %d: got %v, %v; want dead to be %v", startCode, reply, err, dead)
		}
	}
	if _, err := g.Lease(t.Context(), &wire.Incarnation{}); !errors.Is(err, region.ErrInvalid) {
		t.Errorf("with no start code: got %v, want ErrInvalid", err)
	}
	cut()
	if _, err := g.Lease(t.Context(), &wire.Incarnation{StartCode: 8}); !errors.Is(err, region.ErrUnavailable) {
		t.Errorf("with no store: got %v, want ErrUnavailable", err)
	}
}
