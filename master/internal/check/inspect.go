package check

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const statsPageRegions = 256

// Stats measures the first regions of a table that overlap some keys.
func (c *Checker) Stats(ctx context.Context, table string, keys region.Range) ([]*wire.Load, error) {
	rows, err := c.tables.RowsOver(ctx, table, keys, statsPageRegions)
	if err == nil && len(rows) == 0 {
		_, err = c.tables.Table(ctx, table)
	}
	if err != nil {
		return nil, err
	}
	return c.roster.Commands.Measure(ctx, rows...)
}

// Inspect says whether the region that holds a key is served, and if not, why.
func (c *Checker) Inspect(ctx context.Context, table, key string) (*wire.Inspection, error) {
	row, err := c.tables.RowAt(ctx, table, key)
	if err != nil {
		return nil, err
	}
	reply := &wire.Inspection{Load: &wire.Load{Route: rpc.WireRoute(row)}, State: "changing"}
	switch {
	case row.Server == "":
		reply.State = "unassigned"
		reply.Reason, _ = c.placer.WhyUnassigned(row)
	case !c.roster.IsLive(row.StartCode):
		reply.Reason = "its server " + region.Escape(row.Server) + " is dead, and it is being recovered"
	default:
		loads, err := c.roster.Commands.Measure(ctx, row)
		if err != nil {
			return nil, err
		}
		if reply.Load = loads[0]; reply.Load.GetError() == nil {
			reply.State = "serving"
		}
		reply.Reason = reply.Load.GetError().GetMessage()
	}
	return reply, nil
}
