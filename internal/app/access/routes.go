package access

import (
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/tuple"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// needSight requires that some of a table's routes may be seen, or that there are none to see.
func (c *call) needSight(table string) error {
	if sight := c.sight(table); sight.some() || sight.vacant {
		return nil
	}
	return c.denyTable(catalog.Read, table)
}

// needSpan is needSight for keys of an index. A span of several tables is only filtered.
func (c *call) needSpan(index *wire.Target, span region.Range) error {
	if index.GetTable() == region.RootTable {
		return nil
	}
	if table, ok := onlyTable(span); ok {
		return c.needSight(table)
	}
	return c.needSomeTable()
}

func onlyTable(span region.Range) (string, bool) {
	table := meta.TableOf(span.Start)
	return table, table != "" && span.End != "" && span.End <= meta.Span(table, region.Range{}).End
}

func (c *call) denyKey(right catalog.Right, table, key string) error {
	return denial{region.Errorf(region.ErrDenied, `user %s lacks the right: key "%.300s" of %s is outside what the user may %v`,
		c.user.name, region.Escape(key), table, right)}
}

// seesAll reports whether no route of a list is hidden. It is the common case, and unpacks nothing.
func (c *call) seesAll(m *wire.Routes) bool {
	return !slices.ContainsFunc(m.GetOwners(), func(o *wire.Routes_Owner) bool {
		sight := c.sight(o.GetTable())
		return !sight.whole || sight.uid != "" && sight.uid != o.GetUid()
	})
}

func (c *call) visible(m *wire.Routes) ([]region.Route, error) {
	routes, err := rpc.Unpack(m)
	return slices.DeleteFunc(routes, func(r region.Route) bool { return !c.sees(r) }), err
}

func lookup(c *call, request *wire.LookupRequest, handle next[wire.LookupRequest, wire.LookupResponse]) (*wire.LookupResponse, error) {
	for _, q := range request.GetQueries() {
		for _, probe := range q.GetProbes() {
			if err := c.needSight(meta.TableOf(string(probe))); err != nil {
				return nil, err
			}
		}
	}
	reply, err := handle(request)
	for i, answer := range reply.GetAnswers() {
		if c.seesAll(answer.GetRoutes()) {
			continue
		}
		routes, err := c.visible(answer.GetRoutes())
		if err == nil {
			err = c.needAnswers(request.GetQueries()[i].GetProbes()[:answer.GetAnswered()], routes)
		}
		if err != nil {
			return nil, err
		}
		answer.Routes = rpc.Pack(routes)
	}
	return reply, err
}

// needAnswers denies a key outside the user's views, so that a hidden route is not taken for a
// missing one. The first key of a visible region may be outside them, and clients do ask about that.
func (c *call) needAnswers(probes [][]byte, visible []region.Route) error {
	for _, probe := range probes {
		table, key, id, _ := tuple.Decode(string(probe))
		if sight := c.sight(table); id != math.MaxUint64 || !sight.some() || sight.contains(key) {
			continue
		}
		if !slices.ContainsFunc(visible, func(r region.Route) bool { return r.Table == table && r.Contains(key) }) {
			return c.denyKey(catalog.Read, table, key)
		}
	}
	return nil
}

func list(c *call, request *wire.ListRequest, handle next[wire.ListRequest, wire.ListResponse]) (*wire.ListResponse, error) {
	span := rpc.Range(request.GetRange())
	table, one := onlyTable(span)
	if err := c.needSpan(request.GetTarget(), span); err != nil {
		return nil, err
	}
	if c.user.everywhere >= catalog.Read || request.GetTarget().GetTable() == region.RootTable {
		return handle(request)
	}
	if request.GetCountOnly() {
		if !one || !c.sight(table).whole {
			return nil, c.deny(catalog.Read, "every table that is counted")
		}
		return handle(request)
	}
	first, err := handle(request)
	if err != nil || one && c.sight(table).whole && c.seesAll(first.GetRoutes()) {
		return first, err
	}
	p := pager[region.Route]{
		span: span, reverse: request.GetReverse(), limit: request.GetLimit(),
		keyOf: func(r region.Route) string { return meta.Key(r.Region) },
		read: func(rest region.Range, again bool) (routes []region.Route, resume string, err error) {
			page := first
			if again {
				more := proto.CloneOf(request)
				more.Range, more.Limit = rpc.WireRange(rest), 0
				if page, err = handle(more); err != nil {
					return nil, "", err
				}
			}
			routes, err = c.visible(page.GetRoutes())
			return routes, string(page.GetResume()), err
		},
	}
	routes, resume, err := p.page()
	return &wire.ListResponse{Routes: rpc.Pack(routes), Resume: resume, Version: first.GetVersion(), Count: uint64(len(routes))}, err
}

func changes(c *call, request *wire.ChangesRequest, handle next[wire.ChangesRequest, wire.ChangesResponse]) (*wire.ChangesResponse, error) {
	allowed := func() error { return c.needSpan(request.GetTarget(), rpc.Range(request.GetRange())) }
	if err := allowed(); err != nil {
		return nil, err
	}
	reply, err := handle(request)
	if err == nil {
		err = c.recheck()
	}
	if err == nil {
		err = allowed()
	}
	if err != nil || c.seesAll(reply.GetRoutes()) {
		return reply, err
	}
	routes, err := c.visible(reply.GetRoutes())
	reply.Routes = rpc.Pack(routes)
	return reply, err
}

func locate(c *call, request *wire.LocateRequest, handle next[wire.LocateRequest, wire.LocateResponse]) (*wire.LocateResponse, error) {
	name := catalog.Canonical(request.GetTable())
	sight := c.sight(name)
	if !sight.some() {
		return nil, c.denyTable(catalog.Read, name)
	}
	for _, key := range request.GetKeys() {
		if !sight.contains(string(key)) {
			return nil, c.denyKey(catalog.Read, name, string(key))
		}
	}
	reply, err := handle(request)
	for _, r := range reply.GetRoutes() {
		if !c.sees(rpc.Route(r)) {
			return nil, c.denyTable(catalog.Read, r.GetTable())
		}
	}
	return reply, err
}

func history(c *call, request *wire.HistoryRequest, handle next[wire.HistoryRequest, wire.HistoryResponse]) (*wire.HistoryResponse, error) {
	if !c.sight(request.GetTable()).whole {
		return nil, c.denyTable(catalog.Read, request.GetTable())
	}
	reply, err := handle(request)
	if err == nil { // Earlier tables of that name have their events here too.
		reply.Events = slices.DeleteFunc(reply.Events, func(e *wire.Event) bool { return !c.sees(rpc.Route(e.GetRoute())) })
	}
	return reply, err
}

// stats minds that a split key is the key of a row.
func stats(c *call, request *wire.StatsRequest, handle next[wire.StatsRequest, wire.StatsResponse]) (*wire.StatsResponse, error) {
	table := request.GetTable()
	rows := c.reach(table, catalog.Read)
	if !rows.covers(rpc.Range(request.GetRange())) && c.user.everywhere < catalog.Read {
		return nil, c.denyTable(catalog.Read, table)
	}
	reply, err := handle(request)
	for _, load := range reply.GetLoads() {
		for _, key := range []*[]byte{&load.SizeSplitKey, &load.RateSplitKey} {
			if !rows.contains(string(*key)) {
				*key = nil
			}
		}
	}
	return reply, err
}

func listRoutes(c *call, request *wire.PageRequest, handle next[wire.PageRequest, wire.RoutePage]) (*wire.RoutePage, error) {
	name := catalog.Canonical(request.GetTable())
	if !c.sight(name).covers(rpc.Range(request.GetRange())) {
		return nil, c.denyTable(catalog.Read, name)
	}
	reply, err := handle(request)
	if slices.ContainsFunc(reply.GetRoutes(), func(r *wire.Route) bool { return !c.sees(rpc.Route(r)) }) {
		return nil, c.denyTable(catalog.Read, name)
	}
	return reply, err
}
