package access

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/tuple"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func lookup(c *call, request *wire.LookupRequest, handle next[wire.LookupRequest, wire.LookupResponse]) (*wire.LookupResponse, error) {
	if !c.restricted() {
		return handle(request)
	}
	asked := &wire.LookupRequest{Queries: slices.Clone(request.GetQueries())}
	for i, q := range request.GetQueries() {
		if q.GetTarget().GetTable() == region.RootTable {
			asked.Queries[i] = c.rootQuery(q)
		} else if err := c.needQuery(q); err != nil {
			return nil, err
		}
	}
	reply, err := handle(asked)
	if err != nil {
		return nil, err
	}
	for i, answer := range reply.GetAnswers() {
		q, show := request.GetQueries()[i], c.metaAnswer
		if q.GetTarget().GetTable() == region.RootTable {
			show = c.rootAnswer
		}
		if answer.Routes, err = show(q.GetProbes()[:answer.GetAnswered()], answer.GetRoutes()); err != nil {
			return nil, err
		}
	}
	return reply, nil
}

// sought returns the key of .META. that a probe of -ROOT- is about, and whether it seeks the rows just below that.
func sought(probe []byte) (key string, below bool) {
	_, key, id, _ := tuple.Decode(string(probe))
	return key, id != math.MaxUint64
}

// rootQuery aims each probe for a hidden stretch at the first key of that stretch.
func (c *call) rootQuery(q *wire.Query) *wire.Query {
	q = proto.CloneOf(q)
	for i, probe := range q.GetProbes() {
		key, below := sought(probe)
		for _, stretch := range c.hidden(meta.TableOf(key)) {
			if below && stretch.Start < key && key <= stretch.End || !below && stretch.Contains(key) {
				q.Probes[i] = []byte(meta.Probe(region.MetaTable, stretch.Start))
			}
		}
	}
	return q
}

// rootAnswer denies a probe that only a hidden route answers, so that it is not taken for a missing one.
func (c *call) rootAnswer(probes [][]byte, m *wire.Routes) (*wire.Routes, error) {
	found, err := rpc.Unpack(m)
	if err != nil {
		return nil, err
	}
	var routes []region.Route
	done := map[string]bool{}
	for _, probe := range probes {
		key, below := sought(probe)
		table := meta.TableOf(key)
		if !done[table] {
			done[table] = true
			routes = append(routes, sift(found, func(r region.Route) (region.Route, bool) { return c.shownFor(table, r) })...)
		}
		answers := func(r region.Route) bool { return r.Contains(key) || below && r.End == key }
		if !slices.ContainsFunc(routes, answers) {
			if err := c.needSight(cmp.Or(table, region.CatalogTable)); err != nil {
				return nil, err
			}
		}
	}
	return packInOrder(routes), nil
}

// needQuery keeps a query of .META. within the user's views: which route answers a probe outside them would
// tell where a hidden bound lies. A probe for the keys just below another may be at either end of a view.
func (c *call) needQuery(q *wire.Query) error {
	for _, probe := range q.GetProbes() {
		table := meta.TableOf(string(probe))
		if err := c.needSight(table); err != nil {
			return err
		}
		if sight := c.sight(table); !sight.whole && sight.some() && !c.knows(string(probe)) {
			_, key, _, _ := tuple.Decode(string(probe))
			return c.denyKey(catalog.Read, table, key)
		}
	}
	return c.needIndexTarget(q.GetTarget())
}

func (c *call) metaAnswer(probes [][]byte, m *wire.Routes) (*wire.Routes, error) {
	if c.seesAll(m) && !slices.ContainsFunc(probes, func(p []byte) bool { return !c.sight(meta.TableOf(string(p))).whole }) {
		return m, nil
	}
	routes, err := rpc.Unpack(m)
	if err != nil {
		return nil, err
	}
	for _, probe := range probes {
		// A client that finds no row steps back through .META.. The row of a view's first region may be anywhere in the
		// hidden stretch before it, where the client cannot follow, so this node looks it up instead.
		table, key, id, _ := tuple.Decode(string(probe))
		begins := func(keys region.Range) bool { return keys.Start == key }
		if id != 0 || !slices.ContainsFunc(c.sight(table).ranges, begins) {
			continue
		}
		switch first, err := c.gate.Locate(c.ctx, table, key); {
		case err == nil:
			routes = append(routes, first)
		case !errors.Is(err, locator.ErrNotCovered):
			return nil, region.Errorf(region.ErrUnavailable, "looking up the first region of a view: %v", err)
		}
	}
	return packInOrder(sift(routes, c.shown)), nil
}

// packInOrder puts the newer of two routes with one start last, where a client looks first.
func packInOrder(routes []region.Route) *wire.Routes {
	slices.SortFunc(routes, func(a, b region.Route) int {
		return cmp.Or(strings.Compare(a.Table, b.Table), strings.Compare(a.Start, b.Start), cmp.Compare(a.Epoch, b.Epoch))
	})
	return rpc.Pack(slices.Compact(routes))
}
