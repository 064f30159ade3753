package index

import (
	"cmp"
	"context"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/route/routerow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func (s *service) List(ctx context.Context, request *wire.ListRequest) (*wire.ListResponse, error) {
	l := listing{request: request, startCodes: map[uint64]bool{}}
	for _, code := range request.GetStartCodes() {
		l.startCodes[code] = true
	}
	reply := &wire.ListResponse{}
	err := s.read(ctx, request.GetTarget(), func(route region.Route, v *rows.View) error {
		resume, err := v.Page(rpc.Range(request.GetRange()).Intersect(route.Range), request.GetReverse(), l.add)
		reply.Routes, reply.Resume, reply.Version, reply.Count = l.routes.Routes(), []byte(resume), v.Version(), l.count
		return cmp.Or(err, l.err)
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// A listing that reaches longListingRows is likely to fill its page, so it makes room for that at once.
const longListingRows = 512

// A listing is one page of routes, in the making.
type listing struct {
	request    *wire.ListRequest
	startCodes map[uint64]bool

	routes rpc.Packer
	count  uint64
	err    error
}

func (l *listing) add(row rows.Row) (full bool) {
	if filtered := len(l.startCodes) > 0; filtered || !l.request.GetCountOnly() {
		var fields routerow.Fields
		readFields(row, &fields)
		if filtered && l.passesOver(&fields) {
			return false
		}
		var route region.Route
		if route, l.err = decodeFields(row, &fields); l.err != nil {
			return true
		}
		if !l.request.GetCountOnly() {
			l.routes.Add(route)
			if l.count == longListingRows {
				fit := rpc.PageBytes * longListingRows / l.routes.Bytes()
				l.routes.Expected = min(fit, cmp.Or(int(l.request.GetLimit()), fit))
			}
		}
	}
	l.count++
	return l.count == uint64(l.request.GetLimit()) || l.routes.Bytes() >= rpc.PageBytes
}

// passesOver reports whether a row is another server's. That is most rows of a failover, so it decodes no more of it.
func (l *listing) passesOver(fields *routerow.Fields) bool {
	code, ok := fields.StartCode()
	return ok && !l.startCodes[code]
}
