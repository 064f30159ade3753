package client_test

import (
	"context"
	"maps"
	"slices"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// fakePageRows is small, so that everything takes several pages.
const fakePageRows = 3

type fakeNode struct {
	wire.UnimplementedGatewayServer
	wire.UnimplementedIndexServer
	wire.UnimplementedRowsServer
	*fakeCluster
	address string
}

func (n *fakeNode) rootRoute() region.Route {
	return root.Pointer{Server: n.nodes[gatewayNode], Epoch: 1}.Route()
}

// owned returns the route that a request is for, or refuses it with the newer one.
func (n *fakeNode) owned(target *wire.Target, following bool) (region.Route, error) {
	r := n.rootRoute()
	if target.GetTable() != region.RootTable {
		i := n.search(meta.Probe(target.GetTable(), string(target.GetKey()))) - 1
		if i < 0 || n.routes[i].Table != target.GetTable() {
			return r, region.Errorf(region.ErrStaleRoute, "not here")
		}
		r = n.routes[i]
	}
	if !following && (r.Server != n.address || r.Epoch != target.GetEpoch()) {
		return r, &region.Error{Kind: region.ErrStaleRoute, Message: "not here", Newer: []region.Route{r}}
	}
	return r, nil
}

func (n *fakeNode) Cluster(context.Context, *wire.ClusterRequest) (*wire.ClusterResponse, error) {
	return &wire.ClusterResponse{Root: rpc.WireRoute(n.rootRoute()), RegionServers: n.nodes}, nil
}

func (n *fakeNode) Describe(_ context.Context, request *wire.DescribeRequest) (*wire.TableInfo, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	info := n.tables[request.GetTable()]
	if info == nil {
		return nil, region.Errorf(region.ErrNoTable, "no table %s", request.GetTable())
	}
	if v := info.GetView(); v != nil && n.tables[v.GetTable()].GetUid() != v.GetTableUid() {
		return &wire.TableInfo{View: &wire.ViewInfo{Inactive: "its base " + v.GetTable() + " was dropped"}}, nil
	}
	return info, nil
}

func (n *fakeNode) Lookup(_ context.Context, request *wire.LookupRequest) (*wire.LookupResponse, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	reply := &wire.LookupResponse{}
	for _, q := range request.GetQueries() {
		n.queries = append(n.queries, q)
		index, err := n.owned(q.GetTarget(), q.GetFollowerOk())
		var found rpc.Packer
		next := 0
		for _, probe := range q.GetProbes() {
			last := n.search(string(probe)) - 1
			for i := max(last, 0); i <= last+int(q.GetPrefetch()) && i < len(n.routes); i++ {
				r := n.routes[i]
				if r.Table != meta.TableOf(string(probe)) || !index.Contains(meta.Key(r.Region)) || n.lagging && index.Server != n.address {
					break
				}
				if i >= next {
					found.Add(r)
					next = i + 1
				}
			}
		}
		reply.Answers = append(reply.Answers, &wire.Answer{Routes: found.Routes(), Answered: uint32(len(q.GetProbes())), Error: rpc.WireError(err)})
	}
	return reply, nil
}

func (n *fakeNode) List(_ context.Context, request *wire.ListRequest) (*wire.ListResponse, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	index, err := n.owned(request.GetTarget(), false)
	span := index.Intersect(rpc.Range(request.GetRange()))
	rows := n.routes[n.search(span.Start):n.search(max(span.Start, span.End))]
	reply := &wire.ListResponse{Version: uint64(len(n.log))}
	if len(rows) > fakePageRows {
		rows, reply.Resume = rows[:fakePageRows], []byte(meta.Key(rows[fakePageRows].Region))
	}
	reply.Routes = rpc.Pack(rows)
	return reply, err
}

func (n *fakeNode) Changes(ctx context.Context, request *wire.ChangesRequest) (*wire.ChangesResponse, error) {
	for {
		n.mu.Lock()
		index, err := n.owned(request.GetTarget(), false)
		log, changed := n.log[request.GetAfterVersion():], n.changed
		reply := &wire.ChangesResponse{Version: uint64(len(n.log)), Behind: request.GetAfterVersion() < n.trimmed}
		n.mu.Unlock()
		if err != nil || len(log) > 0 {
			var written rpc.Packer
			for _, c := range log {
				switch {
				case !index.Intersect(rpc.Range(request.GetRange())).Contains(meta.Key(c.route.Region)):
				case c.deleted:
					reply.Deleted = true
				default:
					written.Add(c.route)
				}
			}
			reply.Routes = written.Routes()
			return reply, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (n *fakeNode) Get(_ context.Context, request *wire.GetRequest) (*wire.Row, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	_, err := n.owned(request.GetTarget(), false)
	row := n.rows[string(request.GetTarget().GetKey())]
	if err == nil && row == nil {
		err = region.Errorf(region.ErrNoRow, "no row")
	}
	return row, err
}

func (n *fakeNode) Write(_ context.Context, request *wire.WriteRequest) (*wire.WriteResponse, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r, err := n.owned(request.GetTarget(), false)
	if err != nil {
		return nil, err
	}
	reply, previous := &wire.WriteResponse{}, ""
	for _, m := range request.GetMutations() {
		key := string(m.GetKey())
		if key <= previous || !r.Contains(key) || len(request.GetRequestId()) != 16 {
			return nil, region.Errorf(region.ErrInvalid, "key %q is out of order or out of range, or the id is bad", key)
		}
		receipt := string(request.GetRequestId()) + key
		if n.receipts[receipt] == nil {
			n.receipts[receipt] = n.apply(m)
		}
		reply.Results, previous = append(reply.Results, n.receipts[receipt]), key
	}
	return reply, nil
}

func (n *fakeNode) apply(m *wire.Mutation) *wire.WriteResponse_Result {
	key := string(m.GetKey())
	if m.IfVersion != nil && m.GetIfVersion() != n.rows[key].GetVersion() {
		return &wire.WriteResponse_Result{Error: rpc.WireError(region.ErrConflict)}
	}
	n.applied++
	n.rows[key] = &wire.Row{Key: m.GetKey(), Version: n.applied, Columns: m.GetColumns()}
	if m.GetOp() == wire.Mutation_OP_DELETE {
		delete(n.rows, key)
	}
	return &wire.WriteResponse_Result{Version: n.rows[key].GetVersion()}
}

// Scan has no snapshots. It hides the rows that are newer than the one asked for.
func (n *fakeNode) Scan(_ context.Context, request *wire.ScanRequest) (*wire.ScanResponse, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	r, err := n.owned(request.GetTarget(), false)
	reply := &wire.ScanResponse{Snapshot: request.GetSnapshot()}
	if request.GetHold() && reply.GetSnapshot() == 0 {
		reply.Snapshot = n.applied
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(n.rows)), func(key string) bool {
		return !r.Intersect(rpc.Range(request.GetRange())).Contains(key) || request.GetHold() && n.rows[key].GetVersion() > reply.GetSnapshot()
	})
	if request.GetReverse() {
		slices.Reverse(keys)
	}
	if len(keys) > fakePageRows {
		if reply.Resume = []byte(keys[fakePageRows]); request.GetReverse() {
			reply.Resume = []byte(keys[fakePageRows-1])
		}
		keys = keys[:fakePageRows]
	}
	n.holding = request.GetHold() && len(reply.GetResume()) > 0
	for _, key := range keys {
		reply.Rows = append(reply.Rows, n.rows[key])
	}
	return reply, err
}
