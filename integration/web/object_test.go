package web

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/cli"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/engine/suspects"
	"github.com/rootmeta/rootmeta/internal/member/executable"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

const (
	roomSecret = "the-secret-of-the-rooms"
	markup     = `<img src=x onerror=document.title=1><script>document.title=1</script>&amp;`
)

var (
	store   = object.NewMethod[map[string]string, struct{}]("room", "store")
	plan    = object.NewMethod[int, struct{}]("room", "plan")
	reject  = object.NewMethod[string, struct{}]("room", "reject")
	unheard = object.NewMethod[string, struct{}]("archive", "keep") // No server has its table.
	mail    = object.NewTask[string, struct{}]("room", "mail")
)

// startRooms returns a cluster with a secret, in which the keys before and after "m" of room are on different servers.
func startRooms(t *testing.T, data string) *harness.Cluster {
	t.Helper()
	handlers, err := method.NewSet([]object.Handler{
		store.Handle(func(_ context.Context, o *object.Object, entries map[string]string) (struct{}, error) {
			for name, value := range entries {
				o.Set(name, []byte(value))
			}
			return struct{}{}, nil
		}),
		plan.Handle(func(_ context.Context, o *object.Object, timers int) (struct{}, error) {
			for i := range timers {
				reject.Send(o, o.Key(), "later", object.After(time.Hour), object.Named(fmt.Sprint("reminder-", i)))
			}
			reject.Send(o, o.Key(), markup)
			unheard.Send(o, markup, "minutes")
			mail.Start(o, "ann@example.com")
			o.SetAlarm(time.Date(2999, 1, 2, 3, 4, 5, 0, time.UTC))
			return struct{}{}, nil
		}),
		reject.Handle(func(_ context.Context, _ *object.Object, why string) (struct{}, error) {
			time.Sleep(2 * time.Millisecond) // It has a time to show.
			return struct{}{}, &object.Error{Code: "rejected", Message: why}
		}),
		mail.Handle(func(context.Context, object.Run, string) (struct{}, error) {
			return struct{}{}, region.Errorf(region.ErrUnavailable, "the post is closed")
		}),
		object.OnAlarm("room", func(context.Context, *object.Object) error { return nil }),
	})
	must(t, err)
	c := harness.Standalone(t, node.Config{Data: data, HTTP: "127.0.0.1:0", Servers: 2, Handlers: handlers, Credentials: rpc.Credentials{Token: roomSecret}})
	_, err = c.Admin().PauseBalancer(t.Context())
	must(t, err)
	_, err = c.Admin().Split(t.Context(), "room", "m")
	must(t, err)
	for i, key := range []string{"a", "z"} {
		_, err = c.Admin().Move(t.Context(), "room", key, c.Node.Addresses()[2+i])
		must(t, err)
	}
	return c
}

func call[A any](t *testing.T, c *harness.Cluster, m object.Method[A, struct{}], key string, argument A) {
	t.Helper()
	_, err := m.Call(t.Context(), c.Client, key, argument)
	must(t, err)
}

// park leaves in the store what a server leaves that dies of a run.
func park(t *testing.T, data string, run suspects.Run) {
	t.Helper()
	const startCode = 1 << 40
	note, err := json.Marshal(map[string]any{"build": executable.Digest(), "at": time.Now(), "blamed": run})
	must(t, err)
	for name, content := range map[string][]byte{fmt.Sprintf("suspects/%d.1", startCode): note, fmt.Sprint("dead/", startCode): nil} {
		file := filepath.Join(data, "store", name)
		must(t, os.MkdirAll(filepath.Dir(file), 0o700))
		must(t, os.WriteFile(file, content, 0o600))
	}
}

func TestObjectsInChromium(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	b, c := startBrowser(t), startRooms(t, data)
	call(t, c, store, "lobby", map[string]string{"topic": `"\"Plans\""`, markup: markup, "minutes": strings.Repeat("x", 2048), "raw": "\x00\u202e"})
	call(t, c, store, "lobby2", map[string]string{"neighbour": "1"})
	call(t, c, store, "zoo", map[string]string{"keeper": "Zed"})
	call(t, c, plan, "lobby", 51)
	must(t, c.Admin().CreateTable(t.Context(), "orders", client.TableSpec{}))
	token, err := c.Admin().CreateUser(t.Context(), "viewer")
	must(t, err)
	_, err = c.Admin().Grant(t.Context(), "viewer", client.Grant{Right: "read", Scope: "*"})
	must(t, err)
	b.prefer("light")
	b.do(chromedp.Navigate("http://viewer:" + token + "@" + c.Node.HTTPAddress() + "/#table=room&key=lobby"))

	b.run("tables show their kind, and their methods on all servers", func(b browser) {
		b.awaitText(barOf("room")+" .facts", "objects group room")
		b.awaitText(barOf("orders")+" .facts", "rows")
		const cells = `[...document.querySelectorAll(".methods tr")].find((row) => row.cells[0].textContent === %s)?.cells`
		b.await(cells+`[1].title === "3 runs"`, "store")
		b.await(cells+`[2].textContent === "0"`, "store")
		b.await(cells+`[2].textContent === "1"`, "reject")
		b.await(`/^[\d.,]+ m?s$/.test(`+cells+`[3].textContent)`, "reject")
		b.await(`document.querySelector("#servers").textContent.split(%s).length === 3`, "build "+executable.Build())
	})

	b.run("a trace shows the start of what an object holds, as text", func(b browser) {
		b.awaitText("#object .entries", markup+markup)
		b.awaitText("#object .entries", "minutes"+strings.Repeat("x", 512)+"… 2 KiB in all")
		b.awaitText("#object .entries", "raw"+region.Escape("\x00\u202e"))
		b.awaitText("#object", "Entries 4")
		b.awaitText("#object", "Timers the first 50")
		b.awaitText("#object .timers", "reject, named reminder-0")
		b.awaitText("#object .alarm", "2999-01-02 03:04:05 UTC")
		b.awaitText("#object .pending", "keep to "+markup+" of archive")
		b.awaitText("#object .pending", "the post is closed")
		b.awaitText("#object .failed .bad", markup)
		b.awaitText("#object .entries", `topic"\"Plans\""`)
		b.await(`!document.querySelector("main img, main script") && document.title === "rootmeta"`)
		b.photograph("object")
		b.do(chromedp.EmulateViewport(360, 800))
		b.await(`innerWidth === 360 && document.documentElement.scrollWidth <= 360`)
		b.await(`[...document.querySelectorAll(".long, .list, .methods")].every((box) => box.scrollWidth <= box.clientWidth)`)
		b.photograph("object-narrow")
	})

	b.run("another key shows another object, or none", func(b browser) {
		must(b.T, c.Admin().CreateView(b.Context(), "late", "room", region.Range{Start: "x"}))
		b.trace("late", "zoo")
		b.awaitText("#object", "Entries 1keeperZedTimers none")
		b.trace("orders", "zoo")
		b.await(`document.querySelector("#object-section").hidden`)
	})

	b.run("a parked method is shown with its table and its object", func(b browser) {
		park(b.T, data, suspects.Run{Table: "room", Key: "lobby", Method: "plan"})
		_, err := c.Admin().Split(b.Context(), "room", "c") // A server reads the notes as it takes up a region.
		must(b.T, err)
		call(b.T, c, store, "lobby", nil)
		b.trace("room", "lobby")
		b.awaitText("#object .parked", "plan is parked until")
		b.awaitText(barOf("room")+" .facts", "plan is parked")
		b.awaitText("#notices", "The cluster is not healthy: method plan of room is parked for object lobby")
		b.photograph("parked")
	})

	t.Run("status names the build of each server that has methods", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "secret")
		must(t, os.WriteFile(file, []byte(roomSecret), 0o600))
		for flag, want := range map[string]string{"--json=false": " " + executable.Build(), "--json": `"build":"` + executable.Build() + `"`} {
			var out strings.Builder
			cli.Run(t.Context(), []string{"status", flag, "--cluster", c.Address, "--token-file", file},
				cli.Environment{Stdout: &out, Stderr: t.Output(), Getenv: func(string) string { return "" }})
			if strings.Count(out.String(), want) != 2 {
				t.Errorf("want %s twice in:\n%s", want, &out)
			}
		}
	})
}
