package soak

import (
	"context"
	"fmt"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// epochs holds the latest route seen of each key that can be a boundary, at all three levels.
type epochs map[place]region.Route

type place struct{ table, key string }

// observe lists each level, faults or not. The routes must cover every key once; a key's epoch must
// never fall; and it must rise whenever the key's region or server changes.
func (e epochs) observe(ctx context.Context, c *client.Client) error {
	for _, level := range []string{table, region.MetaTable, region.RootTable} {
		var coverage meta.Coverage
		for route, err := range c.Table(level).Routes(ctx, region.Range{}) {
			if err != nil {
				return fmt.Errorf("listing %s: %w", level, err)
			}
			if flaw, found := coverage.Add(route.Range); found {
				return violated("listing %s: %+v", level, flaw)
			}
			if err := e.note(route); err != nil {
				return err
			}
		}
		if flaw, found := coverage.End(); found {
			return violated("listing %s: %+v", level, flaw)
		}
	}
	return nil
}

func (e epochs) note(now region.Route) error {
	for _, key := range keys {
		if now.Table != table {
			key = meta.Boundary(table, key)
		}
		if !now.Contains(key) || now.Server == "" {
			continue
		}
		at := place{now.Table, key}
		if was := e[at]; now.Epoch < was.Epoch || now.Epoch == was.Epoch && (now.ID != was.ID || now.Server != was.Server) {
			return violated("the route of %q in %s went from %v on %s at epoch %d to %v on %s at epoch %d",
				key, now.Table, was.Region, was.Server, was.Epoch, now.Region, now.Server, now.Epoch)
		}
		e[at] = now
	}
	return nil
}
