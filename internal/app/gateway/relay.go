package gateway

import (
	"bytes"
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// These calls do for a caller what the client library would. The owner judges the caller's own token, which
// the node's credentials put in place of its secret, and remembers the caller's own request id.

const (
	defaultPage, maxPage = 1000, 10_000
	maxObjectBytes       = 8 << 20 // of the entries of one object, which share a key and so a page
)

func pageLimit(request *wire.PageRequest) (int, error) {
	if limit := request.GetLimit(); limit > maxPage {
		return 0, region.Errorf(region.ErrInvalid, "the limit of a page is at most %d, not %d", maxPage, limit)
	}
	return cmp.Or(int(request.GetLimit()), defaultPage), nil
}

func (s *service) ListRoutes(ctx context.Context, request *wire.PageRequest) (*wire.RoutePage, error) {
	limit, err := pageLimit(request)
	if err != nil {
		return nil, err
	}
	page, bytes := &wire.RoutePage{}, 0
	for r, err := range s.Client.Table(request.GetTable()).Routes(ctx, rpc.Range(request.GetRange())) {
		if err != nil {
			return nil, err
		}
		if len(page.Routes) == limit || bytes >= rpc.PageBytes {
			page.Resume = []byte(r.Start)
			break
		}
		page.Routes, bytes = append(page.Routes, rpc.WireRoute(r)), bytes+len(r.Start)+len(r.End)
	}
	return page, nil
}

func (s *service) ListRows(ctx context.Context, request *wire.PageRequest) (*wire.RowPage, error) {
	limit, err := pageLimit(request)
	if err != nil {
		return nil, err
	}
	page, size := &wire.RowPage{}, 0
	for row, err := range s.table(request.GetTable()).Scan(ctx, session.Scan{Keys: rpc.Range(request.GetRange()), PageRows: limit + 1}) {
		n := len(page.Rows)
		switch {
		case err != nil:
			return nil, err
		case (n >= limit || size >= rpc.PageBytes) && !bytes.Equal(row.GetKey(), page.Rows[n-1].GetKey()):
			page.Resume = row.GetKey()
			return page, nil
		case size > maxObjectBytes:
			return nil, region.Errorf(region.ErrInvalid, "object %s has more entries than fit in a page of %d MiB: read it through its methods",
				region.Escape(string(row.GetKey())), maxObjectBytes>>20)
		}
		page.Rows, size = append(page.Rows, row), size+proto.Size(row)
	}
	return page, nil
}

func (s *service) table(name string) *session.Table { return s.Client.Session().Table(name) }

func (s *service) GetRow(ctx context.Context, request *wire.RowRequest) (row *wire.Row, err error) {
	key := string(request.GetKey())
	err = s.table(request.GetTable()).CallRows(ctx, "get from ", key, func(ctx context.Context, r region.Route, rows wire.RowsClient) (err error) {
		row, err = rows.Get(ctx, &wire.GetRequest{Target: rpc.Target(r, key)})
		return err
	})
	return row, err
}

func (s *service) WriteRow(ctx context.Context, request *wire.WriteRowRequest) (*wire.WriteRowResponse, error) {
	key, columns := string(request.GetKey()), rpc.Columns(request.GetColumns())
	switch {
	case len(columns) != len(request.GetColumns()):
		return nil, region.Errorf(region.ErrInvalid, "a column of row %s is given twice", region.Escape(key))
	case len(columns) == 0 && !request.GetDelete():
		return nil, region.Errorf(region.ErrInvalid, "a put needs a column")
	}
	// The option makes a delete of it, so that one which has columns is refused as any other is.
	asAsked := func(m *client.Mutation) { m.Delete, m.IfVersion = request.GetDelete(), request.IfVersion }
	version, err := s.Client.Table(request.GetTable()).Put(rpc.WithRequestID(ctx, request.GetRequestId()), key, columns, asAsked)
	return &wire.WriteRowResponse{Version: version}, err
}

func (s *service) Call(ctx context.Context, request *wire.CallRequest) (*wire.CallResponse, error) {
	key := string(request.GetTarget().GetKey())
	if err := method.CheckCall(key, request.GetMethod(), string(request.GetIdempotencyKey()), request.GetArgument()); err != nil {
		return nil, err
	}
	return s.table(request.GetTarget().GetTable()).Call(ctx, key, request)
}
