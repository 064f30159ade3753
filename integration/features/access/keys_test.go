package access

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// private is in every name and key that the users of these tests may not see.
const private = "private"

// overheard returns a client that fails the test if any reply or error that it gets has a private key in it.
func (c *secured) overheard(token string) *client.Client {
	listen := func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, cc, options...)
		if heard := fmt.Sprint(reply.(proto.Message), rpc.WireError(rpc.Recover(err))); strings.Contains(heard, private) {
			c.t.Errorf("%s shows a key: %s", method, heard)
		}
		return err
	}
	u, err := client.Dial(c.ctx, c.Address(), client.WithTLS(c.authority.trusted()), client.WithToken(token),
		client.WithDialOptions(grpc.WithChainUnaryInterceptor(listen)))
	must(c.t, err)
	c.t.Cleanup(func() { must(c.t, u.Close()) })
	return u
}

func TestNobodySeesAKeyOutsideTheirGrants(t *testing.T) {
	c := start(t, func(config *node.Config) { config.Servers = 2 })
	ctx, admin := c.ctx, c.operator.Admin()
	must(t, admin.CreateTable(ctx, "t", client.TableSpec{SplitKeys: []string{"b-private", "d-private", "k", "q-private", "w-private"}}))
	c.table("own")
	c.table(private)
	must(t, admin.CreateView(ctx, "v", "t", region.Range{Start: "i", End: "p"}))
	must(t, admin.CreateView(ctx, "w", "t", region.Range{Start: "s", End: "u"}))
	// The row of each view's first region ends up in a region of .META. whose bounds are both hidden.
	for _, at := range [][2]string{
		{"own", "h"}, {private, "h"}, {"t", "c-private"}, {"t", "e-private"}, {"t", "f-private"}, {"t", "l"}, {"t", "p-private"}, {"t", "r-private"},
	} {
		must(t, errOf(admin.Split(ctx, region.MetaTable, meta.Boundary(at[0], at[1]))))
	}
	_, token := c.user("tenant", "write v", "write w", "write own")
	_, strangers := c.user("stranger")
	u := c.overheard(token)

	work := func() {
		t.Helper()
		for name, keys := range map[string]string{"v": "ijo", "w": "st", "t": "ijost", "own": "ahz"} {
			for _, key := range keys {
				must(t, errOf(u.Table(name).Put(ctx, string(key), row)))
				must(t, errOf(c.overheard(token).Table(name).Get(ctx, string(key))))
			}
		}
		for name, want := range map[string]int{"v": 3, "w": 2, "own": 8} {
			for _, options := range [][]client.ScanOption{nil, {client.Reverse()}} {
				if rows, err := collect(c.overheard(token).Table(name).Scan(ctx, all, options...)); err != nil || len(rows) != want {
					t.Errorf("%s has the rows %v, %v; want %d", name, rows, err, want)
				}
			}
			must(t, errOf(collect(u.Table(name).Routes(ctx, all))))
			must(t, errOf(collect(u.Admin().Loads(ctx, name, all))))
		}
	}
	work()
	if r, err := u.Table("v").Locate(ctx, "j"); err != nil || r.Range != (region.Range{Start: "i", End: "k"}) {
		t.Errorf("the first route of the view is %v, %v", r, err)
	}
	if rows, err := collect(u.Table(region.MetaTable).Scan(ctx, meta.Span("own", all))); err != nil || len(rows) != 6 {
		t.Errorf("the user's own rows of the index are %v, %v", rows, err)
	}
	must(t, errOf(collect(u.Table(region.MetaTable).Scan(ctx, meta.Span("t", all)))))

	// Refusals carry newer routes, and a watch by the base's name has to notice changes to a row that it cannot see.
	next, stop := iter.Pull2(u.Table("t").Watch(ctx, region.Range{Start: "j", End: "p"}))
	defer stop()
	must(t, awaitEvent(next, func(e client.Event) bool { return e.Kind == client.EventSynced }))
	must(t, errOf(admin.Split(ctx, "t", "g-private")))
	moved, err := c.operator.Table("t").Locate(ctx, "j")
	for ; err == nil && moved.Start != "g-private"; moved, err = c.operator.Table("t").Locate(ctx, "j") {
		c.operator.Table("t").Invalidate(moved)
	}
	must(t, err)
	must(t, awaitEvent(next, func(e client.Event) bool { return e.Route.Epoch >= moved.Epoch }))
	must(t, errOf(admin.Split(ctx, region.MetaTable, meta.Boundary("t", "h-private"))))
	work()

	// Whether these are denied or filtered, they show nothing.
	for _, u := range []*client.Client{u, c.overheard(strangers)} {
		gateway := wire.NewGatewayClient(u.Session().Conn(c.Address()))
		for _, name := range []string{region.RootTable, region.MetaTable, "t", "v"} {
			for _, err := range []error{
				errOf(collect(u.Table(name).Scan(ctx, all))),
				errOf(collect(u.Table(name).Routes(ctx, all))),
				errOf(u.Table(name).Locate(ctx, "j")),
				errOf(u.Admin().Inspect(ctx, name, "j")),
				errOf(collect(u.Admin().Loads(ctx, name, all))),
				errOf(wire.NewAdminClient(u.Session().Conn(c.Address())).History(ctx, &wire.HistoryRequest{Table: name})),
				errOf(gateway.Locate(ctx, &wire.LocateRequest{Table: name, Keys: [][]byte{[]byte("j")}})),
				errOf(gateway.ListRoutes(ctx, &wire.PageRequest{Table: name})),
				errOf(gateway.ListRows(ctx, &wire.PageRequest{Table: name})),
			} {
				if errors.Is(err, region.ErrUnavailable) {
					t.Errorf("%s: %v", name, err)
				}
			}
		}
	}

	events := c.watch(u.Table("v"))
	must(t, admin.DropTable(ctx, "t"))
	must(t, awaitEvent(events, func(e client.Event) bool { return e.Kind == client.EventDropped }))
}
