package access

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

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
		return cmp.Or(c.needSight(table), c.needIndexTarget(index))
	}
	return cmp.Or(c.needSomeTable(), c.needIndexTarget(index))
}

// needIndexTarget keeps a request from being aimed at a hidden key of a .META. that has split. Whether it is
// refused as stale would tell on which side of a bound that key lies.
func (c *call) needIndexTarget(target *wire.Target) error {
	key := string(target.GetKey())
	if target.GetTable() != region.MetaTable || c.knows(key) {
		return nil
	}
	switch r, err := c.gate.Locate(c.ctx, region.MetaTable, ""); {
	case err != nil:
		return region.Errorf(region.ErrUnavailable, "looking up %s: %v", region.MetaTable, err)
	case r.End != "":
		return c.denyTable(catalog.Read, cmp.Or(meta.TableOf(key), region.MetaTable))
	}
	return nil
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
		return o.GetTable() == region.MetaTable && c.restricted() || !sight.whole || sight.uid != "" && sight.uid != o.GetUid()
	})
}

func (c *call) visible(m *wire.Routes) ([]region.Route, error) {
	routes, err := rpc.Unpack(m)
	return sift(routes, c.listed), err
}

func list(c *call, request *wire.ListRequest, handle next[wire.ListRequest, wire.ListResponse]) (*wire.ListResponse, error) {
	span := rpc.Range(request.GetRange())
	table, one := onlyTable(span)
	if err := c.needSpan(request.GetTarget(), span); err != nil {
		return nil, err
	}
	if !c.restricted() {
		return handle(request)
	}
	if request.GetCountOnly() {
		if !one || region.IsIndex(table) || !c.sight(table).whole {
			return nil, c.deny(catalog.Read, "every table that is counted")
		}
		return handle(request)
	}
	first, err := handle(request)
	if err != nil || one && !region.IsIndex(table) && c.sight(table).whole && c.seesAll(first.GetRoutes()) {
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
	if !sight.some() || name == region.MetaTable && c.restricted() {
		return nil, c.denyTable(catalog.Read, name)
	}
	for _, key := range request.GetKeys() {
		if !sight.contains(string(key)) {
			return nil, c.denyKey(catalog.Read, name, string(key))
		}
	}
	reply, err := handle(request)
	if err != nil {
		return nil, err
	}
	return reply, c.showAll(name, reply.GetRoutes())
}

// showAll cuts the routes of a reply down to what the user may see, and denies the call if one is hidden.
func (c *call) showAll(name string, routes []*wire.Route) error {
	for i, m := range routes {
		r, visible := c.shown(rpc.Route(m))
		if !visible {
			return c.denyTable(catalog.Read, name)
		}
		routes[i] = rpc.WireRoute(r)
	}
	return nil
}

func history(c *call, request *wire.HistoryRequest, handle next[wire.HistoryRequest, wire.HistoryResponse]) (*wire.HistoryResponse, error) {
	if !c.sight(request.GetTable()).whole || request.GetTable() == region.MetaTable && c.restricted() {
		return nil, c.denyTable(catalog.Read, request.GetTable())
	}
	reply, err := handle(request)
	if err == nil { // Earlier tables of that name have their events here too.
		reply.Events = slices.DeleteFunc(reply.Events, func(e *wire.Event) bool {
			r := rpc.Route(e.GetRoute())
			_, visible := c.shown(r)
			return !visible || !c.sight(r.Table).whole // An event names its region's parents as well.
		})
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
		r, visible := c.shown(rpc.Route(load.GetRoute()))
		if !visible {
			return nil, c.denyTable(catalog.Read, table)
		}
		load.Route = rpc.WireRoute(r)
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
	if !c.sight(name).covers(rpc.Range(request.GetRange())) || name == region.MetaTable && c.restricted() {
		return nil, c.denyTable(catalog.Read, name)
	}
	reply, err := handle(request)
	if err != nil {
		return nil, err
	}
	return reply, c.showAll(name, reply.GetRoutes())
}
