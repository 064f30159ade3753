package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

const countTimeout = 5 * time.Second // for one region of the index

// countRegions counts the regions of table that start within keys. Each region of the index counts
// its own rows, so no route crosses the network.
func (s *service) countRegions(ctx context.Context, table string, keys region.Range) (uint64, error) {
	above, ok := root.Above(table)
	if !ok {
		return 1, nil
	}
	index := s.Client.Table(above)
	var count uint64
	for rest := meta.Span(table, keys); !rest.Empty(); {
		var next string
		err := index.Do(ctx, rest.Start, func(ctx context.Context, r region.Route) error {
			ctx, cancel := context.WithTimeout(ctx, countTimeout)
			defer cancel()
			request := &wire.ListRequest{Target: rpc.Target(r, rest.Start), Range: rpc.WireRange(rest), CountOnly: true}
			reply, err := wire.NewIndexClient(s.Pool.Conn(r.Server)).List(ctx, request)
			switch {
			case errors.Is(err, rpc.ErrNoReply): // Counting again does no harm.
				return region.Errorf(region.ErrUnavailable, "%v", err)
			case err != nil:
				return err
			}
			count += reply.GetCount()
			if next = string(reply.GetResume()); next == "" {
				next = r.End
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
		if next == "" {
			break
		}
		rest.Start = next
	}
	return count, nil
}
