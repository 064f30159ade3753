// Package index answers the Index service: it reads and writes the rows of -ROOT- and .META. as
// routes. The rows are the row store's, like any table's; only this package knows what they mean.
//
// Every reply comes from one snapshot of one region, so an edit is seen whole or not at all.
// No reader, however slow, holds up an edit or a close.
package index

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

type service struct {
	wire.UnimplementedIndexServer
	rows  *rowstore.Store
	stuck func(region.Route)
}

// NewService returns the Index service over a server's regions. It calls stuck, which may be nil
// and must not block, with a route that a caller could not use and that its row still holds.
func NewService(rows *rowstore.Store, stuck func(region.Route)) wire.IndexServer {
	return &service{rows: rows, stuck: stuck}
}

func checkTarget(t *wire.Target) error {
	if !region.IsIndex(t.GetTable()) {
		return region.Errorf(region.ErrInvalid, "%.64s is not an index: only %s and %s hold routes", region.Escape(t.GetTable()), region.RootTable, region.MetaTable)
	}
	return nil
}

func (s *service) read(ctx context.Context, t *wire.Target, read func(region.Route, *rows.View) error) error {
	if err := checkTarget(t); err != nil {
		return err
	}
	return s.rows.Read(ctx, t, read)
}

func (s *service) Follow(ctx context.Context, request *wire.FollowRequest) (*wire.FollowResponse, error) {
	const maxAddressBytes = 512
	if n := len(request.GetFollower().GetServer()); n == 0 || n > maxAddressBytes {
		return nil, region.Errorf(region.ErrInvalid, "a follower's address is %d bytes long, and must be 1 to %d", n, maxAddressBytes)
	}
	latest, err := s.rows.Followed(ctx, request.GetTarget(), request.GetFollower())
	return &wire.FollowResponse{Latest: latest}, err
}
