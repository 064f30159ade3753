package demo

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/object"
)

const counters = "visits"

func (d *demo) object(ctx context.Context) error {
	const calls = 200
	d.begin("Run a method of our own on an object, and kill its server halfway")
	add := object.NewMethod[int, int](counters, "add")
	handlers, err := method.NewSet([]object.Handler{add.Handle(func(_ context.Context, o *object.Object, n int) (int, error) {
		count := object.Value[int](o, "count")
		count.Set(count.Get() + n)
		return count.Get(), nil
	})})
	if err = errors.Join(err, d.stop()); err != nil {
		return err
	}
	if d.node, err = node.StartStandalone(ctx, node.Config{Data: filepath.Join(d.data, counters), Listen: "127.0.0.1:0", Handlers: handlers}); err != nil {
		return err
	}
	c, total, longest := d.node.Client(), 0, time.Duration(0)
	for i := 1; i <= calls; i++ {
		began := time.Now()
		if total, err = add.Call(ctx, c, key, 1); err != nil {
			return err
		}
		if longest = max(longest, time.Since(began)); i%(calls/2) != 0 {
			continue
		}
		route, err := c.Table(counters).Locate(ctx, key)
		if err == nil && i < calls {
			err = d.node.CrashServer(route.Server)
		}
		if err != nil {
			return err
		}
		d.say("after %d calls of add(1), %s counts %d on %s", i, key, total, route.Server)
	}
	if total != calls {
		return fmt.Errorf("%d calls were answered, but the count is %d", calls, total)
	}
	d.say("each call took effect once; the longest took %v", longest.Round(100*time.Microsecond))
	return nil
}
