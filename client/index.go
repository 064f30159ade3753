package client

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

// indexOf returns the routes of the index that holds a table's rows. There is none for -ROOT-.
func (c *Client) indexOf(table string) *locator.Table {
	above, _ := root.Above(table)
	return c.locator.Table(above)
}

// locateIndex returns the route of the region of an index that has key.
func locateIndex(ctx context.Context, index *locator.Table, key string) (region.Route, error) {
	r, err := scope{routes: index}.locate(ctx, key)
	if errors.Is(err, locator.ErrNotCovered) { // A gap up here says nothing about the table below.
		err = region.Errorf(region.ErrUnavailable, "%v", err)
	}
	return r, err
}

// listIndex reads one page of a table's rows, from the region of the index where span starts.
func (c *Client) listIndex(ctx context.Context, table string, span region.Range, limit uint32) (region.Route, *wire.ListResponse, error) {
	index := c.indexOf(table)
	r, err := locateIndex(ctx, index, span.Start)
	if err != nil {
		return r, nil, err
	}
	var reply *wire.ListResponse
	err = c.send(ctx, index, r, slowCallCheckEvery, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
		request := &wire.ListRequest{Target: rpc.Target(r, span.Start), Range: rpc.WireRange(span), Limit: limit}
		reply, err = wire.NewIndexClient(conn).List(ctx, request)
		return err
	})
	return r, reply, repeatable(err)
}
