package access

import (
	"context"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

func TestAReaderCallsOnlyQueriesAndAViewGivesOnlyItsObjects(t *testing.T) {
	handlers, err := method.NewSet(storm.Handlers())
	must(t, err)
	c := start(t, func(config *node.Config) { config.Handlers = handlers })
	must(t, c.operator.Admin().CreateView(c.ctx, "early", storm.Counters, region.Range{End: "m"}))
	reader, _ := c.user("reader", "read counters")
	tenant, _ := c.user("tenant", "write early")
	stranger, token := c.user("stranger", "serve counters")
	add, read := storm.Add, storm.Read
	add.Table, read.Table = "early", "early"

	must(t, errOf(storm.Add.Call(c.ctx, c.operator, "z", false)))
	must(t, errOf(add.Call(c.ctx, tenant, "a", false)))
	wantKind(t, "outside a view", errOf(storm.Add.Call(c.ctx, tenant, "z", false)), region.ErrDenied)
	wantKind(t, "a reader's write", errOf(storm.Add.Call(c.ctx, reader, "a", false)), region.ErrDenied)
	wantKind(t, "a stranger's read", errOf(storm.Read.Call(c.ctx, stranger, "a", struct{}{})), region.ErrDenied)
	must(t, errOf(object.NewMethod[struct{}, storm.Counter](storm.Counters, "read").Call(c.ctx, reader, "a", struct{}{})))
	if replies, err := collect(read.CallRange(c.ctx, tenant, all, struct{}{})); err != nil || len(replies) != 1 || replies[0].Value.Total != 1 {
		t.Errorf("through the view: %v, %v", replies, err)
	}

	route, err := c.operator.Table(storm.Counters).Locate(c.ctx, "a")
	must(t, err)
	_, viewer := c.user("viewer", "read early")
	query := func(token, name string, keys ...[]byte) error {
		request := &wire.QueryRequest{Target: rpc.Target(route, "a"), Method: name, Argument: []byte("{}"), Keys: keys}
		return errOf(wire.NewObjectsClient(c.conn(route.Server, token)).Query(c.ctx, request))
	}
	must(t, query(viewer, "read", []byte("a"), []byte("b")))
	wantKind(t, "a query that strays from a view", query(viewer, "read", []byte("a"), []byte("z")), region.ErrDenied)
	wantKind(t, "a write as a query", query(viewer, "add", []byte("a")), region.ErrDenied)
	wantKind(t, "a stranger's query", query(token, "read", []byte("a")), region.ErrDenied)

	master := wire.NewMembershipClient(c.conn(c.Address(), token))
	for rowStore, kinds := range map[bool][2]error{true: {region.ErrDenied, region.ErrDenied}, false: {region.ErrInvalid, region.ErrConflict}} {
		join := &wire.JoinRequest{Server: "mine:1", Group: storm.Counters, SessionTimeoutMillis: 1000, RowStore: rowStore}
		wantKind(t, "joining with only a grant", errOf(master.Join(c.ctx, join)), kinds[0])
		owner := &wire.Incarnation{Server: route.Server, Group: route.Group, StartCode: route.StartCode, RowStore: rowStore}
		wantKind(t, "speaking for a node", errOf(master.Leave(c.ctx, &wire.LeaveRequest{Incarnation: owner, Closed: true})), kinds[1])
	}
}

func TestAQuerySeesItsUserHoweverItIsAsked(t *testing.T) {
	who, touch := object.NewQuery[struct{}, string]("people", "who"), object.NewMethod[struct{}, struct{}]("people", "touch")
	handlers, err := method.NewSet([]object.Handler{
		who.Handle(func(_ context.Context, o *object.Object, _ struct{}) (string, error) { return o.Caller().User, nil }),
		touch.Handle(func(_ context.Context, o *object.Object, _ struct{}) (struct{}, error) {
			object.Value[bool](o, "touched").Set(true)
			return struct{}{}, nil
		}),
	})
	must(t, err)
	c := start(t, func(config *node.Config) { config.Handlers = handlers })
	must(t, errOf(touch.Call(c.ctx, c.operator, "a", struct{}{})))
	for _, name := range []string{"billing", "reports"} {
		user, _ := c.user(name, "read people")
		if got, err := who.Call(c.ctx, user, "a", struct{}{}); got != name {
			t.Errorf("a call by %s sees %q, %v", name, got, err)
		}
		if got, err := collect(who.CallRange(c.ctx, user, all, struct{}{})); len(got) != 1 || got[0].Value != name {
			t.Errorf("a call of a range by %s sees %v, %v", name, got, err)
		}
		for got, err := range who.Watch(c.ctx, user, "a", struct{}{}) {
			if got != name {
				t.Errorf("a watch by %s sees %q, %v", name, got, err)
			}
			break
		}
	}
}
