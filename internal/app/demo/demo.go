// Package demo starts a real cluster in a temporary directory, puts it through its paces, and
// tells what it saw. Every figure and address that it prints was observed.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

const (
	table = "cities"
	key   = "Lisbon"
)

type demo struct {
	out    io.Writer
	outErr error
	scene  int
	data   string

	node   *node.Node
	client *client.Client
	writer *writer
}

// Run tells the story to out, and removes everything that it made.
func Run(ctx context.Context, out io.Writer) (err error) {
	d := &demo{out: out}
	if d.data, err = os.MkdirTemp("", "rootmeta-demo-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.stop(), os.RemoveAll(d.data)) }()
	for _, scene := range []func(context.Context) error{
		d.create, d.lookUp,
		d.reshape("Start a writer, and split the table at M under it", (*client.Admin).Split, table, "M"),
		d.reshape("Split "+region.MetaTable+" itself, by the same code", (*client.Admin).Split, region.MetaTable, meta.Boundary(table, "M")),
		d.reshape("Merge the two regions that meet at H", (*client.Admin).Merge, table, "H"),
		d.kill, d.restart, d.object,
	} {
		if err := scene(ctx); err != nil {
			return err
		}
		if d.outErr != nil {
			return d.outErr
		}
	}
	return nil
}

func (d *demo) say(format string, args ...any) {
	if d.outErr == nil {
		_, d.outErr = fmt.Fprintf(d.out, "   "+format+"\n", args...)
	}
}

func (d *demo) begin(title string) {
	if d.scene++; d.outErr == nil {
		_, d.outErr = fmt.Fprintf(d.out, "\n%d. %s\n", d.scene, title)
	}
}

func (d *demo) start(ctx context.Context) (err error) {
	if d.node, err = node.StartStandalone(ctx, node.Config{Data: d.data, Listen: "127.0.0.1:0"}); err != nil {
		return err
	}
	d.say("a master on %s, region servers on %v", d.node.Address(), d.node.Addresses()[1:])
	d.client, err = client.Dial(ctx, d.node.Address())
	return err
}

// stop ends the cluster without warning. Whatever it acknowledged has to be in the store by now.
func (d *demo) stop() (err error) {
	if d.writer != nil {
		err = d.writer.stop()
	}
	if d.client != nil {
		err = errors.Join(err, d.client.Close())
	}
	if d.node != nil {
		d.node.Crash()
	}
	d.node, d.client = nil, nil
	return err
}

func (d *demo) create(ctx context.Context) error {
	d.begin("Start a cluster, and create a table")
	if err := d.start(ctx); err != nil {
		return err
	}
	_, err := d.client.Admin().PauseBalancer(ctx) // so that only the story changes the layout
	if err := errors.Join(err, d.client.Admin().CreateTable(ctx, table, client.TableSpec{SplitKeys: []string{"H", "Q"}})); err != nil {
		return err
	}
	return d.showRoutes(ctx, table)
}

func (d *demo) showRoutes(ctx context.Context, name string) error {
	for route, err := range d.client.Table(name).Routes(ctx, region.Range{}) {
		if err != nil {
			return err
		}
		keys := fmt.Sprintf("[%s, %s)", region.FormatKey(name, route.Start), region.FormatKey(name, route.End))
		d.say("%-7s %-15s on %s at epoch %d", name, keys, route.Server, route.Epoch)
	}
	return nil
}

func (d *demo) lookUp(ctx context.Context) error {
	d.begin("Ask who owns " + key + ", with an empty cache and then again")
	fresh, err := client.Dial(ctx, d.node.Address())
	if err != nil {
		return err
	}
	defer fresh.Close()
	for range 2 {
		began := time.Now()
		route, hops, err := fresh.Table(table).Explain(ctx, key)
		took := time.Since(began)
		if err != nil {
			return err
		}
		for i, hop := range hops {
			d.say("hop %d: %-11s at %s, %v", i+1, hop.Asked, hop.Server, hop.Took.Round(time.Microsecond))
		}
		d.say("%s is on %s, in region %s (%d calls, %v)", key, route.Server, route.Name(), len(hops), took.Round(100*time.Nanosecond))
	}
	return nil
}

// underWriter makes a change while the writer runs, and tells how the writer fared.
func (d *demo) underWriter(ctx context.Context, show string, change func() error) error {
	if d.writer == nil {
		d.writer = startWriter(ctx, d.client.Table(table))
	}
	longest, err := d.writer.during(ctx, change)
	if err == nil {
		err = d.showRoutes(ctx, show)
	}
	if err == nil {
		d.say("the writer: %d rows so far, no error, longest wait %v", d.writer.rows.Load(), longest.Round(100*time.Microsecond))
	}
	return err
}

// reshape is a scene that splits or merges a table under the writer.
func (d *demo) reshape(title string, change func(*client.Admin, context.Context, string, string) (client.Change, error), name, at string) func(context.Context) error {
	return func(ctx context.Context) error {
		d.begin(title)
		return d.underWriter(ctx, name, func() error {
			_, err := change(d.client.Admin(), ctx, name, at)
			return err
		})
	}
}

func (d *demo) kill(ctx context.Context) error {
	route, err := d.client.Table(table).Locate(ctx, key)
	if err != nil {
		return err
	}
	d.begin(fmt.Sprintf("Kill %s, which owns %s", route.Server, key))
	return d.underWriter(ctx, table, func() error { return d.node.CrashServer(route.Server) })
}

func (d *demo) restart(ctx context.Context) error {
	d.begin("Stop everything abruptly, and start again from the store")
	if err := errors.Join(d.stop(), d.start(ctx)); err != nil {
		return err
	}
	var found int64
	for _, err := range d.client.Table(table).Scan(ctx, region.Range{}) {
		if err != nil {
			return err
		}
		found++
	}
	if found != d.writer.rows.Load() {
		return fmt.Errorf("%d rows were acknowledged, but %d are there", d.writer.rows.Load(), found)
	}
	d.say("%d rows were acknowledged, and %d are there", d.writer.rows.Load(), found)
	return nil
}
