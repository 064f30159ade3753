package access

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

func TestEachRightAllowsJustItsOwn(t *testing.T) {
	c := start(t)
	ctx := c.ctx
	must(t, c.operator.Admin().CreateDatabase(ctx, "shop"))
	c.table("shop:orders")
	c.table("other")
	// A grant allows the first few of these, and none of the rest.
	steps := func(u *client.Client) []error {
		orders, admin := u.Table("shop:orders"), u.Admin()
		return []error{
			errOf(orders.Get(ctx, "a")),
			errOf(collect(orders.Scan(ctx, all, client.Reverse()))),
			errOf(collect(orders.Routes(ctx, all))),
			errOf(admin.Describe(ctx, "shop:orders")),
			errOf(admin.Inspect(ctx, "shop:orders", "a")),
			errOf(orders.Put(ctx, "b", row)),
			errOf(admin.Split(ctx, "shop:orders", "c")),
			errors.Join(admin.CreateTable(ctx, "shop:new", client.TableSpec{}), admin.DropTable(ctx, "shop:new")),
			errOf(u.Table("other").Get(ctx, "a")),
			errOf(admin.Status(ctx)),
			errOf(collect(admin.Users(ctx))),
			errOf(admin.Grant(ctx, "nobody", grantOf("read other"))),
		}
	}
	c.user("nobody")
	for grant, allowed := range map[string]int{
		"serve docs": 0, "read shop:orders": 5, "read shop:*": 5, "write shop:orders": 6, "admin shop:orders": 7, "admin shop:*": 8, "admin *": 12,
	} {
		u, _ := c.user(strings.NewReplacer(" ", "_", ":", "_", "*", "all").Replace(grant), grant)
		for i, err := range steps(u) {
			if i < allowed && err != nil || i >= allowed && !errors.Is(err, region.ErrDenied) {
				t.Errorf("with %s, step %d: %v", grant, i, err)
			}
		}
	}

	reader, _ := c.user("reader", "read *")
	must(t, errOf(collect(reader.Table(region.CatalogTable).Scan(ctx, catalog.Databases()))))
	wantKind(t, "a reader scans the users", errOf(collect(reader.Table(region.CatalogTable).Scan(ctx, all))), region.ErrDenied)
}

func TestOnlyTheSecretSpeaksAsANode(t *testing.T) {
	c := start(t)
	c.table("t")
	_, token := c.user("root", "admin *", "serve docs")
	r, err := c.operator.Table("t").Locate(c.ctx, "a")
	must(t, err)
	server, master := c.conn(r.Server, token), wire.NewMembershipClient(c.conn(c.Address(), token))
	rows, index, target, mark := wire.NewRowsClient(server), wire.NewIndexClient(server), rpc.Target(r, "a"), &wire.Mark{Term: 1}
	for what, err := range map[string]error{
		"a marked write":  errOf(rows.Write(c.ctx, &wire.WriteRequest{Target: target, Mark: mark})),
		"a sealed read":   errOf(rows.Get(c.ctx, &wire.GetRequest{Target: target, Seal: "s"})),
		"sealing":         errOf(rows.Seal(c.ctx, &wire.SealRequest{Target: target, Mark: mark})),
		"an edit":         errOf(index.Edit(c.ctx, &wire.EditRequest{Target: target, Mark: mark})),
		"following":       errOf(index.Follow(c.ctx, &wire.FollowRequest{Target: target})),
		"a built-in join": errOf(master.Join(c.ctx, &wire.JoinRequest{Server: "s", SessionTimeoutMillis: 6000})),
		"a built-in poll": errOf(master.Poll(c.ctx, &wire.PollRequest{Incarnation: &wire.Incarnation{Server: r.Server, StartCode: r.StartCode}})),
	} {
		wantKind(t, what, err, region.ErrDenied)
	}
	borrowed := &wire.Incarnation{Server: r.Server, StartCode: r.StartCode, Group: "docs"}
	wantKind(t, "leaving for a server of another group", errOf(master.Leave(c.ctx, &wire.LeaveRequest{Incarnation: borrowed, Closed: true})), region.ErrConflict)
}

func starts(routes []region.Route) (text string) {
	for _, r := range routes {
		text += r.Table + "," + r.Start + " "
	}
	return strings.TrimSpace(text)
}

// awaitEvent passes over a watch's events until one is wanted.
func awaitEvent(next func() (client.Event, error, bool), wanted func(client.Event) bool) error {
	for {
		if event, err, ok := next(); !ok {
			return errors.New("the watch has ended")
		} else if err != nil || wanted(event) {
			return err
		}
	}
}

func (c *secured) watch(table *client.Table) func() (client.Event, error, bool) {
	next, stop := iter.Pull2(table.Watch(c.ctx, all))
	c.t.Cleanup(stop)
	must(c.t, awaitEvent(next, func(e client.Event) bool { return e.Kind == client.EventSynced }))
	return next
}

func TestAGrantOnAViewGivesJustItsRange(t *testing.T) {
	c := start(t)
	ctx := c.ctx
	c.table("t")
	must(t, c.operator.Admin().CreateView(ctx, "v", "t", region.Range{Start: "i", End: "p"}))
	must(t, errOf(c.operator.Admin().Split(ctx, region.MetaTable, meta.Boundary("t", "i")))) // So that lookups step back.
	u, token := c.user("billing", "write v")
	view, base := u.Table("v"), u.Table("t")

	must(t, errOf(view.Put(ctx, "i", row)))
	for _, options := range [][]client.ScanOption{nil, {client.Reverse()}, {client.Snapshot()}} {
		if rows, err := collect(view.Scan(ctx, all, options...)); err != nil || len(rows) != 3 {
			t.Errorf("the view has rows %v, %v; want i, j and n", rows, err)
		}
	}
	if routes, err := collect(view.Routes(ctx, all)); err != nil || starts(routes) != "t,i t,m" {
		t.Errorf("the view has routes %v, %v", routes, err)
	}
	must(t, errOf(collect(u.Admin().Loads(ctx, "v", all))))
	gateway := wire.NewGatewayClient(c.conn(c.Address(), token))
	must(t, errOf(gateway.Locate(ctx, &wire.LocateRequest{Table: "v", Keys: [][]byte{[]byte("j")}})))
	for what, err := range map[string]error{
		"get in a visible region": errOf(base.Get(ctx, "h")),
		"put at the view's end":   errOf(base.Put(ctx, "p", row)),
		"get elsewhere":           errOf(base.Get(ctx, "x")),
		"scan past the end":       errOf(collect(base.Scan(ctx, region.Range{Start: "j", End: "q"}))),
		"locate elsewhere":        errOf(base.Locate(ctx, "a")),
		"list the base":           errOf(collect(base.Routes(ctx, all))),
		"describe the base":       errOf(u.Admin().Describe(ctx, "t")),
		"have a node locate":      errOf(gateway.Locate(ctx, &wire.LocateRequest{Table: "t", Keys: [][]byte{[]byte("x")}})),
	} {
		wantKind(t, what, err, region.ErrDenied)
	}

	hidden, err := c.operator.Table("t").Locate(ctx, "x")
	must(t, err)
	rows := wire.NewRowsClient(c.conn(hidden.Server, token))
	for _, hidden.Epoch = range []uint64{hidden.Epoch, hidden.Epoch - 1} {
		target, id := rpc.Target(hidden, "x"), make([]byte, 16)
		for what, err := range map[string]error{
			"a scan":         errOf(rows.Scan(ctx, &wire.ScanRequest{Target: target, Range: rpc.WireRange(region.Range{Start: "j", End: "k"})})),
			"a write":        errOf(rows.Write(ctx, &wire.WriteRequest{Target: target, RequestId: id, Mutations: []*wire.Mutation{{Key: []byte("j")}}})),
			"an empty write": errOf(rows.Write(ctx, &wire.WriteRequest{Target: target, RequestId: id})),
		} {
			if !errors.Is(err, region.ErrDenied) || strings.Contains(err.Error(), "t,w") {
				t.Errorf("%s that is aimed at a hidden region: %v", what, err)
			}
		}
	}

	events := c.watch(view)
	must(t, errOf(c.operator.Admin().Split(ctx, "t", "k")))
	must(t, awaitEvent(events, func(e client.Event) bool { return e.Route.Start == "k" }))
	must(t, c.operator.Admin().DropTable(ctx, "t"))
	must(t, awaitEvent(events, func(e client.Event) bool { return e.Kind == client.EventDropped }))
}

func TestTheIndexShowsOnlyWhatMayBeRead(t *testing.T) {
	c := start(t)
	ctx := c.ctx
	for _, name := range []string{"a", "b", "c", "d"} {
		c.table(name)
	}
	must(t, c.operator.Admin().CreateView(ctx, "v", "d", region.Range{Start: "e", End: "f"}))
	u, token := c.user("billing", "read b", "read v")
	const want = "b, b,d b,h b,m b,r b,w" // The row of the view's one region has a key outside the view.

	for _, reverse := range []bool{false, true} {
		var options []client.ScanOption
		if reverse {
			options = append(options, client.Reverse())
		}
		rows, err := collect(u.Table(region.MetaTable).Scan(ctx, all, options...))
		must(t, err)
		if len(rows) != 6 || slices.ContainsFunc(rows, func(r client.Row) bool { return meta.TableOf(r.Key) != "b" }) {
			t.Errorf("a scan of the index shows %v", rows)
		}
	}
	must(t, errOf(collect(u.Table(region.RootTable).Scan(ctx, all))))
	tables, err := collect(u.Admin().Tables(ctx, client.ListOptions{}))
	if err != nil || len(tables) != 2 || tables[0].Name != "b" || tables[1].Name != "v" {
		t.Errorf("the tables are %v, %v", tables, err)
	}

	owner, err := u.Table(region.MetaTable).Locate(ctx, "")
	must(t, err)
	conn, target := c.conn(owner.Server, token), rpc.Target(owner, "")
	index := wire.NewIndexClient(conn)
	var listed []region.Route
	var version uint64
	request := &wire.ListRequest{Target: target, Limit: 2}
	for {
		page, err := index.List(ctx, request)
		must(t, err)
		routes, err := rpc.Unpack(page.GetRoutes())
		must(t, err)
		listed, version = append(listed, routes...), page.GetVersion()
		if len(page.GetResume()) == 0 {
			break
		}
		if len(routes) > 2 || !bytes.HasPrefix(page.GetResume(), []byte(meta.Key(routes[len(routes)-1].Region))) {
			t.Errorf("the page %v resumes at %q", routes, page.GetResume())
		}
		request.Range = &wire.Range{Start: page.GetResume()}
	}
	if starts(listed) != want {
		t.Errorf("a listing shows %s, want %s", starts(listed), want)
	}

	for _, table := range []string{"a", "b", "d"} {
		must(t, errOf(c.operator.Admin().Split(ctx, table, "y")))
	}
	news, err := index.Changes(ctx, &wire.ChangesRequest{Target: target, AfterVersion: version})
	must(t, err)
	changed, err := rpc.Unpack(news.GetRoutes())
	if err != nil || len(changed) == 0 || slices.ContainsFunc(changed, func(r region.Route) bool { return r.Table != "b" }) {
		t.Errorf("the changes are %v, %v", changed, err)
	}

	query := &wire.Query{Target: target, Probes: [][]byte{[]byte(meta.Probe("d", "e"))}, Prefetch: 16}
	found, err := index.Lookup(ctx, &wire.LookupRequest{Queries: []*wire.Query{query}})
	must(t, err)
	if routes, _ := rpc.Unpack(found.GetAnswers()[0].GetRoutes()); starts(routes) != "d,e" {
		t.Errorf("a lookup brings %s", starts(routes))
	}

	foreign, err := c.operator.Table("c").Locate(ctx, "a")
	must(t, err)
	for what, err := range map[string]error{
		"locate":             errOf(u.Table("c").Locate(ctx, "a")),
		"locate in no table": errOf(u.Table("absent").Locate(ctx, "a")),
		"list":               errOf(index.List(ctx, &wire.ListRequest{Target: target, Range: rpc.WireRange(meta.Span("c", all))})),
		"count":              errOf(index.List(ctx, &wire.ListRequest{Target: target, CountOnly: true})),
		"watch":              errOf(collect(u.Table("c").Watch(ctx, all))),
		"get its row":        errOf(u.Table(region.MetaTable).Get(ctx, meta.Key(foreign.Region))),
	} {
		wantKind(t, what, err, region.ErrDenied)
	}
}

func TestARevocationEndsAnOpenWatch(t *testing.T) {
	c := start(t)
	c.table("t")
	billing, _ := c.user("billing", "read t")
	reports, _ := c.user("reports", "read t")
	watches := map[string]func() (client.Event, error, bool){"revoked": c.watch(billing.Table("t")), "dropped": c.watch(reports.Table("t"))}
	must(t, errOf(c.operator.Admin().Revoke(c.ctx, "billing", grantOf("read t"))))
	must(t, c.operator.Admin().DropUser(c.ctx, "reports"))
	for what, events := range watches {
		wantKind(t, what, awaitEvent(events, func(client.Event) bool { return false }), region.ErrDenied)
	}
	wantKind(t, "get", errOf(billing.Table("t").Get(c.ctx, "a")), region.ErrDenied)
	must(t, errOf(c.operator.Admin().Grant(c.ctx, "billing", grantOf("read t"))))
	must(t, errOf(billing.Table("t").Get(c.ctx, "a")))
}

func TestAGrantDoesNotPassToANamesake(t *testing.T) {
	c := start(t)
	ctx, admin := c.ctx, c.operator.Admin()
	must(t, admin.CreateDatabase(ctx, "shop"))
	c.table("t")
	u, _ := c.user("billing", "admin t", "read shop:*")
	must(t, errOf(u.Table("t").Get(ctx, "a")))
	events := c.watch(u.Table("t"))
	must(t, u.Admin().DropTable(ctx, "t"))
	must(t, awaitEvent(events, func(e client.Event) bool { return e.Kind == client.EventDropped }))
	wantKind(t, "create it again", u.Admin().CreateTable(ctx, "t", client.TableSpec{}), region.ErrDenied)

	must(t, errors.Join(admin.DropDatabase(ctx, "shop"), admin.CreateDatabase(ctx, "shop")))
	for _, name := range []string{"t", "shop:t"} {
		c.table(name)
		wantKind(t, "get from "+name, errOf(u.Table(name).Get(ctx, "a")), region.ErrDenied)
		wantKind(t, "drop "+name, u.Admin().DropTable(ctx, name), region.ErrDenied)
	}
	if changed, err := admin.Grant(ctx, "billing", grantOf("admin t")); !changed || err != nil {
		t.Fatalf("granting again: %v, %v", changed, err)
	}
	must(t, errOf(u.Table("t").Get(ctx, "a")))
}

type idle struct{}

func (idle) Open(context.Context, regionserver.Assignment) error { return nil }
func (idle) Close(context.Context, regionserver.Release) error   { return nil }

func TestAServersTokenIsGoodForItsGroupOnly(t *testing.T) {
	c := start(t)
	u, token := c.user("indexer", "serve docs")
	config := regionserver.Config{Cluster: c.Address(), Group: "mail", Endpoint: "indexer-1", Token: token, TLS: c.authority.trusted()}
	wantKind(t, "join another group", errOf(regionserver.Join(c.ctx, config, idle{})), region.ErrDenied)

	config.Group = "docs"
	server, err := regionserver.Join(c.ctx, config, idle{})
	must(t, err)
	defer func() { must(t, server.Shutdown(c.ctx)) }()
	must(t, c.operator.Admin().CreateTable(c.ctx, "pages", client.TableSpec{Group: "docs"}))
	serve := func() error {
		return server.Serve(c.ctx, "pages", "k", func(context.Context, region.Route) error { return nil })
	}
	must(t, serve())
	wantKind(t, "locate", errOf(u.Table("pages").Locate(c.ctx, "k")), region.ErrDenied)

	must(t, errOf(c.operator.Admin().Revoke(c.ctx, "indexer", grantOf("serve docs"))))
	harness.Eventually(t, "the server stopped serving", func() bool { return serve() != nil })
}

func TestNoTokenReachesTheStoreOrTheLog(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	t.Cleanup(func() { must(t, log.Close()) })
	c := start(t, func(config *node.Config) {
		config.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	})
	u, token := c.user("billing", "read *")
	must(t, errOf(u.Admin().Status(c.ctx)))
	wantKind(t, "a mistyped token", errOf(c.dial(c.Address(), token+"x").Admin().Status(c.ctx)), region.ErrDenied)

	hash := catalog.HashToken(catalog.NewToken("reports"))
	master, request := wire.NewAdminClient(c.conn(c.Address(), secret)), &wire.CreateUserRequest{RequestId: "once", User: "reports", TokenHash: hash[:]}
	for range 2 {
		harness.Eventually(t, "the user was made", func() bool {
			job, err := master.CreateUser(c.ctx, request)
			must(t, err)
			return job.GetDone()
		})
	}
	wantKind(t, "another request", errOf(c.operator.Admin().CreateUser(c.ctx, "reports")), region.ErrExists)

	must(t, c.Shutdown(c.ctx))
	files := []string{log.Name()}
	must(t, filepath.WalkDir(c.path("data/store"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	}))
	var kept []byte
	for _, file := range files {
		data, err := os.ReadFile(file)
		must(t, err)
		kept = append(kept, data...)
	}
	for text, want := range map[string]bool{"user/billing": true, token[len("rm.billing."):]: false, secret: false} {
		if bytes.Contains(kept, []byte(text)) != want {
			t.Errorf("%q is in the store or the log: %v", text, !want)
		}
	}
}
