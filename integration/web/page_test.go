package web

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/cli"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/member/executable"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// A shown cluster is one whose page is looked at.
type shown struct {
	*node.Node
	client *client.Client
	admin  *client.Admin
	url    string
	// deaf has the servers that answer other nodes nothing but probes, and so are never failed over.
	deaf *sync.Map
}

// startCluster returns a cluster in which the table orders has 12 regions, events 3,000, and .META. 3.
func startCluster(t *testing.T) shown {
	t.Helper()
	ctx := t.Context()
	deaf := new(sync.Map)
	refuse := grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if _, is := deaf.Load(strings.TrimPrefix(conn.Target(), "passthrough:///")); is && !strings.Contains(method, "Gateway") {
			return status.Error(codes.Unavailable, "it does not answer")
		}
		return invoke(ctx, method, request, reply, conn, options...)
	})
	started := harness.Standalone(t, node.Config{HTTP: "127.0.0.1:0", SessionTimeout: time.Minute, DialOptions: []grpc.DialOption{refuse}})
	n, c := started.Node, harness.At(t, started.Address).Client // Only the nodes' own calls are refused.
	admin := c.Admin()
	_, err := admin.PauseBalancer(ctx)
	must(t, err)
	var orders client.TableSpec
	for i := 1; i < 12; i++ {
		orders.SplitKeys = append(orders.SplitKeys, fmt.Sprintf("order-%04d", 500*i))
	}
	must(t, admin.CreateTable(ctx, "orders", orders))
	must(t, admin.CreateTable(ctx, "events", client.TableSpec{Regions: 3000}))
	for _, boundary := range []string{meta.Boundary("events", "8"), meta.Boundary("orders", "")} {
		_, err = admin.Split(ctx, region.MetaTable, boundary)
		must(t, err)
	}
	return shown{n, c, admin, "http://" + n.HTTPAddress(), deaf}
}

var must = harness.Must

// owner returns the current route of a key.
func (c shown) owner(t *testing.T, table, key string) region.Route {
	t.Helper()
	inspection, err := c.admin.Inspect(t.Context(), table, key)
	must(t, err)
	return inspection.Route
}

func (c shown) otherThan(server string) string {
	if servers := c.Addresses()[1:]; servers[0] != server {
		return servers[0]
	}
	return c.Addresses()[2]
}

// keepWriting writes a row of orders until the test ends.
func (c shown) keepWriting(t *testing.T, key string) {
	repeat(t, func() {
		_, _ = c.client.Table("orders").Put(t.Context(), key, map[string]string{"state": "paid"}) // Only the load matters.
	})
}

// repeat makes a request 100 times a second until the test ends.
func repeat(t *testing.T, request func()) {
	var caller sync.WaitGroup
	t.Cleanup(caller.Wait)
	caller.Go(func() {
		for pace := time.Tick(10 * time.Millisecond); t.Context().Err() == nil; <-pace {
			request()
		}
	})
}

// A slowOpener opens regions once its channel is closed.
type slowOpener chan struct{}

func (s slowOpener) Open(ctx context.Context, _ regionserver.Assignment) error {
	select {
	case <-s:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (slowOpener) Close(context.Context, regionserver.Release) error { return nil }

func (b browser) trace(table, key string) {
	b.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](`document.querySelector("#table").select()`), chromedp.KeyEvent(table+kb.Tab+kb.Backspace+key+kb.Enter))
}

func barOf(table string) string { return fmt.Sprintf("[data-table=%q]", table) }

func TestThePageInChromium(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	c, ctx := startCluster(t), t.Context()
	var complaints sync.Map
	console := chromedp.Console(b.ctx)
	go func() {
		for message, err := range console {
			if err == nil && (message.IsException() || message.Source == "security") {
				complaints.Store(message.Text, true)
			}
		}
	}()
	b.prefer("light")
	b.do(chromedp.Navigate(c.url + "/#table=orders&key=order-4242"))

	b.run("a key's path goes through all three levels, and follows a split and a move", func(b browser) {
		c.keepWriting(b.T, "order-4242")
		b.awaitText("#verdict", "order-4242 of orders is on "+c.owner(b.T, "orders", "order-4242").Server)
		parent := c.owner(b.T, "orders", "order-4242")
		_, err := c.admin.Split(ctx, "orders", "order-4200")
		must(b.T, err)
		_, err = c.admin.Move(ctx, "orders", "order-4242", c.otherThan(c.owner(b.T, "orders", "order-4242").Server))
		must(b.T, err)
		route := c.owner(b.T, "orders", "order-4242")
		index := c.owner(b.T, region.MetaTable, meta.Key(route.Region))
		for i, r := range []region.Route{c.owner(b.T, region.RootTable, ""), index, route} {
			level := fmt.Sprintf(".level:nth-child(%d) .answer", i+1)
			b.awaitText(level, r.Server)
			b.awaitText(level, r.Name())
		}
		b.await(`document.querySelector(".level:nth-child(3) .sought:nth-child(3)") && document.querySelector(".level:nth-child(4) .sought:nth-child(10)")`)
		b.await(`[...document.querySelectorAll(".event .tag")].map((tag) => tag.textContent).join() === "move,split,create"`)
		b.awaitText(".tree .tree", parent.Name())
		b.awaitText(barOf("orders"), "13 regions")
		b.await(`document.querySelectorAll("#servers tr").length === 4`)
		b.do(chromedp.Click("#run-check"))
		b.awaitText("#check", "No faults")

		b.do(chromedp.Click("#colouring label:last-child"), chromedp.Focus(barOf("orders")+" .bar"), chromedp.KeyEvent(kb.End+kb.ArrowLeft+kb.ArrowLeft+kb.ArrowLeft))
		b.awaitText(barOf("orders")+" .caption", "requests/s · from order-4200 to order-4500")
		b.await(`new Set([...document.querySelectorAll(%s)].map((cell) => getComputedStyle(cell).backgroundColor)).size === 2`, barOf("orders")+" .bucket")
		b.prefer("dark")
		b.await(`getComputedStyle(document.body).backgroundColor === "rgb(17, 19, 23)"`)
		b.photograph("dark")
		b.prefer("light")
		b.do(chromedp.Click("#colouring label"))
	})

	b.run("the keyboard zooms down to one region of thousands, and out again", func(b browser) {
		b.awaitText(barOf("events"), "Each stripe is 32 regions")
		b.do(chromedp.Focus(barOf("events")+" .bar"), chromedp.KeyEvent(kb.ArrowRight+kb.Enter))
		b.awaitText(barOf("events"), "zoomed to 32 regions")
		b.do(chromedp.KeyEvent(kb.ArrowRight + kb.Enter))
		var names []string
		for r, err := range c.client.Table("events").Routes(ctx, region.Range{End: "1"}) {
			must(b.T, err)
			names = append(names, r.Name())
		}
		b.awaitText("#path", names[33])
		b.do(chromedp.KeyEvent(kb.Escape))
		b.awaitText(barOf("events"), "3,000 regions")
		b.do(chromedp.KeyEvent("/"))
		b.await(`document.activeElement.id === "key"`)
	})

	b.run("a selection and a zoom stay with their keys, through a split and the filter", func(b browser) {
		must(b.T, c.admin.CreateTable(ctx, "carts", client.TableSpec{Regions: 8}))
		b.awaitText(barOf("carts"), "8 regions")
		b.do(chromedp.Focus(barOf("carts")+" .bar"), chromedp.KeyEvent(kb.End+kb.ArrowLeft+kb.ArrowLeft))
		_, err := c.admin.Split(ctx, "carts", "10")
		must(b.T, err)
		b.awaitText(barOf("carts"), "9 regions")
		b.do(chromedp.KeyEvent(kb.Enter))
		b.awaitText("#verdict", "a0000000 of carts")

		b.trace("events", "c")
		b.await(`document.querySelector(%s)`, barOf("events")+" .sought")
		b.do(chromedp.Click(barOf("events") + " .to-key"))
		b.awaitText(barOf("events"), "zoomed to 32 regions")
		for _, key := range []string{"01", "c"} {
			_, err = c.admin.Split(ctx, "events", key+"0000001")
			must(b.T, err)
		}
		b.do(chromedp.Focus("#filter"), chromedp.KeyEvent("z"+kb.Backspace))
		b.awaitText(barOf("events"), "zoomed to 33 regions")
		b.await(`document.querySelector(%s)`, barOf("events")+" .sought.cursor")
	})

	b.run("selected text outlasts a refresh", func(b browser) {
		b.trace("orders", "order-4242")
		b.awaitText("#verdict", "order-4242 of orders")
		c.keepWriting(b.T, "order-4242")
		for _, part := range []string{".level:nth-child(3)", "#servers"} {
			b.await(`(getSelection().selectAllChildren(document.querySelector(%s)), true)`, part+" .server")
			b.await(`document.querySelector(%s).textContent !== (window[%[1]s] ??= document.querySelector(%[1]s).textContent)`, part)
			b.await(`String(getSelection()).startsWith("127.0.0.1:")`)
		}
	})

	b.run("views and pins are shown, and every server has a colour of its own", func(b browser) {
		must(b.T, c.admin.CreateView(ctx, "recent", "orders", region.Range{Start: "order-4100"}))
		b.awaitText(barOf("recent"), "view of orders")
		b.await(`document.querySelector("#table-names [value=recent]")`)
		b.trace("recent", "order-4242")
		b.awaitText("#verdict", "of recent, a view of orders, is on")
		if status := cli.Run(ctx, []string{"pin", "carts", c.Addresses()[1], "--from", "e", "--cluster", c.Address()},
			cli.Environment{Stdout: b.Output(), Stderr: b.Output(), Getenv: func(string) string { return "" }}); status != 0 {
			b.Fatalf("pin exits %d", status)
		}
		b.awaitText("#placement", "carts"+c.Addresses()[1]+"from e to the end")
		b.await(`(import("./assets/dom.js").then((dom) => (window.colours = new Set(Array.from({length: 40}, (_, i) => dom.colourOf("s" + i))).size)), window.colours === 40)`)
	})

	b.run("markup in a key stays text, and a long one fits a narrow screen", func(b browser) {
		const key = `<img src=x onerror="document.title='run'"></code><script>document.title='run'</script>&amp;`
		_, err := c.admin.Split(ctx, "orders", key)
		must(b.T, err)
		b.trace("orders", key)
		b.awaitText("#verdict", "runs from "+key+" to order-0500")
		b.awaitText("#path", "orders,"+key+",")
		b.awaitText(".tree", "orders,"+key+",")
		b.await(`!document.querySelector("main img, main script") && document.title === "rootmeta"`)
		b.await(`new URLSearchParams(location.hash.slice(1)).get("key") === %s`, key)
		b.do(chromedp.EmulateViewport(360, 800))
		b.await(`innerWidth === 360 && document.documentElement.scrollWidth <= 360`)
		b.await(`[...document.querySelectorAll(".long")].every((text) => text.scrollWidth <= text.clientWidth)`)
		b.photograph("narrow")
		b.do(chromedp.EmulateViewport(1240, 900))
	})

	b.run("bad input is refused in words", func(b browser) {
		b.trace("<b>", "k")
		b.awaitText("#verdict .bad", "<b>")
		b.do(chromedp.Evaluate[chromedp.Void](`location.hash = "` + url.Values{"table": {"missing"}}.Encode() + `"`))
		b.awaitText("#verdict .bad", "missing")
	})

	b.run("regions with no server show in the bar, the path, the check and the procedures", func(b browser) {
		must(b.T, c.admin.CreateTable(ctx, "docs", client.TableSpec{Group: "editors", Regions: 4}))
		b.awaitText(barOf("docs"), "4 regions with no server")
		b.awaitText("#health.bad", "Not healthy")
		b.awaitText("#notices", "some regions of docs have no server")
		b.trace("docs", "k")
		b.awaitText("#verdict", "has no server")
		b.awaitText("#path", "editors has no servers")
		b.do(chromedp.Click("#run-check"))
		b.awaitText("#faults", "unassigned")

		opener := make(slowOpener)
		server, err := regionserver.Join(ctx, regionserver.Config{Cluster: c.Address(), Group: "editors", Endpoint: "127.0.0.1:9001", SessionTimeout: time.Minute}, opener)
		must(b.T, err)
		b.awaitText("#procedures", "docs")
		b.photograph("trouble")
		close(opener)
		b.awaitText("#verdict", "is on 127.0.0.1:9001")
		b.awaitText("#servers", "build "+executable.Build())
		b.awaitText(barOf("docs")+" .facts", "own state group editors")
		must(b.T, server.Shutdown(ctx))
	})

	b.run("it says when it is out of date", func(b browser) {
		b.trace("orders", "order-4242")
		b.awaitText("#verdict", "order-4242 of orders is on")
		c.Crash()
		b.awaitText("#notices", "This page is out of date")
		b.await(`document.querySelector("#path.old .server") && document.querySelector(%s)`, barOf("orders")+" .old .bucket")
	})

	for text := range complaints.Range {
		t.Errorf("a script failed: %s", text)
	}
}
