package index

import (
	"cmp"
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// pollFor is how long Changes waits for news.
const pollFor = 2 * time.Second

func (s *service) Changes(ctx context.Context, request *wire.ChangesRequest) (*wire.ChangesResponse, error) {
	timeout := time.NewTimer(pollFor)
	defer timeout.Stop()
	quiet := &wire.ChangesResponse{Version: request.GetAfterVersion()}
	for {
		changed := s.rows.Changed()
		reply, err := s.changes(ctx, request, quiet.GetVersion())
		switch {
		case err != nil && quiet.GetVersion() > request.GetAfterVersion():
			// The caller takes its progress to the region's successor, and meets the error next time.
			return quiet, nil
		case err != nil:
			return nil, err
		case len(reply.GetRoutes().GetIds()) > 0 || reply.GetDeleted() || reply.GetBehind():
			return reply, nil
		}
		quiet = reply
		select {
		case <-changed:
		case <-timeout.C:
			return quiet, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *service) changes(ctx context.Context, request *wire.ChangesRequest, after uint64) (*wire.ChangesResponse, error) {
	var l listing
	var news rows.News
	err := s.read(ctx, request.GetTarget(), func(route region.Route, v *rows.View) (err error) {
		news, err = v.Changes(rpc.Range(request.GetRange()).Intersect(route.Range), after, func(row rows.Row) bool {
			return l.err != nil || l.add(row)
		})
		return cmp.Or(err, l.err)
	})
	return &wire.ChangesResponse{Routes: l.routes.Routes(), Version: news.Version, Deleted: news.Deleted, Behind: news.Behind}, err
}
