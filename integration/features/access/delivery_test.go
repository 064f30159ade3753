package access

import (
	"context"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

func TestServersDeliverToEachOtherAndNoUserMay(t *testing.T) {
	pass, count := object.NewMethod[string, int]("relay", "pass"), object.NewQuery[string, int]("relay", "count")
	handlers, err := method.NewSet([]object.Handler{
		pass.Handle(func(_ context.Context, o *object.Object, to string) (int, error) {
			calls := object.Value[int](o, "calls")
			if calls.Set(calls.Get() + 1); to != "" {
				pass.Send(o, to, "")
			}
			return 0, nil
		}),
		count.Handle(func(_ context.Context, o *object.Object, _ string) (int, error) {
			return object.Value[int](o, "calls").Get(), nil
		}),
	})
	must(t, err)
	c := start(t, func(config *node.Config) { config.Handlers, config.Servers = handlers, 2 })
	admin := c.operator.Admin()
	must(t, errOf(admin.PauseBalancer(c.ctx)))
	must(t, errOf(admin.Split(c.ctx, "relay", "m")))
	near, err := c.operator.Table("relay").Locate(c.ctx, "a")
	must(t, err)
	servers, err := admin.Servers(c.ctx)
	must(t, err)
	var pair []client.ServerInfo
	for _, server := range servers {
		if server.Group == near.Group {
			must(t, errOf(admin.Move(c.ctx, "relay", []string{"a", "z"}[len(pair)], server.Server)))
			pair = append(pair, server)
		}
	}
	if len(pair) != 2 {
		t.Fatalf("the group has the servers %v", pair)
	}

	writer, token := c.user("writer", "write relay")
	must(t, errOf(pass.Call(c.ctx, writer, "a", "z")))
	harness.Eventually(t, "the message", func() bool {
		calls, _ := count.Call(c.ctx, writer, "z", "")
		return calls == 1
	})
	far, err := writer.Table("relay").Locate(c.ctx, "z")
	must(t, err)
	forget := &wire.DeliverRequest{Target: rpc.Target(far, "z"), Sender: &wire.Sender{Uid: far.UID, Key: []byte("a"), Calls: "relay"}, Forget: 1}
	wantKind(t, "a user's delivery", errOf(wire.NewObjectsClient(c.conn(far.Server, token)).Deliver(c.ctx, forget)), region.ErrDenied)
}
