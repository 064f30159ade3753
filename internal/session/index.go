package session

import (
	"context"
	"errors"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// IndexOf returns the routes of the index that holds a table's rows. There is none for -ROOT-.
func (s *Session) IndexOf(table string) *locator.Table {
	above, _ := root.Above(table)
	return s.locator.Table(above)
}

// LocateIndex returns the route of the region of an index that has key.
func LocateIndex(ctx context.Context, index *locator.Table, key string) (region.Route, error) {
	r, err := Scope{Routes: index}.Locate(ctx, key)
	if errors.Is(err, locator.ErrNotCovered) { // A gap up here says nothing about the table below.
		err = region.Errorf(region.ErrUnavailable, "%v", err)
	}
	return r, err
}

// ListIndex reads one page of a table's rows, from the region of the index where span starts.
func (s *Session) ListIndex(ctx context.Context, table string, span region.Range, limit uint32) (region.Route, *wire.ListResponse, error) {
	index := s.IndexOf(table)
	r, err := LocateIndex(ctx, index, span.Start)
	if err != nil {
		return r, nil, err
	}
	var reply *wire.ListResponse
	err = s.Send(ctx, index, r, slowCallCheckEvery, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
		request := &wire.ListRequest{Target: rpc.Target(r, span.Start), Range: rpc.WireRange(span), Limit: limit}
		reply, err = wire.NewIndexClient(conn).List(ctx, request)
		return err
	})
	return r, reply, rpc.Repeatable(err)
}
