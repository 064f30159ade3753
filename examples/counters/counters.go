package main

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"sync"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// counters is the Handler. It holds the counters of its regions in memory, and saves each change to
// a table of rows. Any store with a conditional write would do as well.
type counters struct {
	saved   *client.Table
	regions sync.Map // by epoch: a *sync.Map, by key, of *counter
}

// A counter is a saved row: its "count", its owner's "epoch", and the last "seq:" of each caller.
type counter struct {
	sync.Mutex
	row *client.Row // nil if it has to be loaded
}

func (c *counters) Open(_ context.Context, a regionserver.Assignment) error {
	c.regions.Store(a.Route.Epoch, new(sync.Map))
	return nil
}

// Close has nothing to save. It must not have: a server that is killed gets no Close.
func (c *counters) Close(_ context.Context, r regionserver.Release) error {
	c.regions.Delete(r.Route.Epoch)
	return nil
}

// add counts an increment, unless the caller's seq has been counted, and returns the count.
// A seq of 0 only reads. It runs inside Serve, so the region is open.
func (c *counters) add(ctx context.Context, epoch uint64, key, caller string, seq uint64) (uint64, error) {
	keys, _ := c.regions.Load(epoch)
	entry, _ := keys.(*sync.Map).LoadOrStore(key, new(counter))
	n := entry.(*counter)
	n.Lock()
	defer n.Unlock()
	if n.row == nil {
		if err := c.claim(ctx, n, key, epoch); err != nil {
			return 0, err
		}
	}
	count := number(n.row.Columns["count"])
	if seq <= number(n.row.Columns["seq:"+caller]) {
		return count, nil
	}
	return count + 1, c.save(ctx, n, *n.row, map[string]string{"count": text(count + 1), "seq:" + caller: text(seq)})
}

// claim loads a counter and stamps it with epoch. That is the fence: an earlier owner that wakes
// up finds first that the row's version has changed, and then that its epoch is too low.
func (c *counters) claim(ctx context.Context, n *counter, key string, epoch uint64) error {
	row, err := c.saved.Get(ctx, key)
	if errors.Is(err, region.ErrNoRow) {
		row = client.Row{Key: key, Columns: map[string]string{}}
	} else if err != nil {
		return err
	}
	if number(row.Columns["epoch"]) > epoch {
		return region.Errorf(region.ErrStaleRoute, "counter %s has a newer owner", region.Escape(key))
	}
	return c.save(ctx, n, row, map[string]string{"epoch": text(epoch)})
}

// save changes row, if nobody else has. After any failure, memory is no longer trusted.
func (c *counters) save(ctx context.Context, n *counter, row client.Row, changes map[string]string) (err error) {
	n.row = nil
	if row.Version, err = c.saved.Put(ctx, row.Key, changes, client.IfVersion(row.Version)); errors.Is(err, region.ErrConflict) {
		return region.Errorf(region.ErrUnavailable, "counter %s was changed by another owner", region.Escape(row.Key))
	} else if err != nil {
		return err
	}
	maps.Copy(row.Columns, changes)
	n.row = &row
	return nil
}

func text(n uint64) string { return strconv.FormatUint(n, 10) }

// number returns 0 for what is no number, such as an absent column.
func number(text string) uint64 {
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n
	}
	return 0
}
