package node

import (
	"context"
	"net/http"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/app/access"
	"github.com/rootmeta/rootmeta/internal/app/metrics"
	"github.com/rootmeta/rootmeta/internal/app/ui"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/method"
)

// An observer holds what a node measures of itself. Its zero value is ready.
type observer struct {
	metrics *metrics.Registry // nil if nobody could scrape it
}

func (n *Node) beginObserving() {
	m := metrics.New()
	n.observer.metrics = m
	m.AddProcess(func() bool { return n.unready() == nil }, n.config.Certificates)
}

// serveMetrics answers from the start. Until there is a gate, only the secret can be checked.
func (n *Node) serveMetrics(w http.ResponseWriter, r *http.Request) {
	m, secrets := n.observer.metrics, n.config.Secrets
	switch {
	case secrets == nil || secrets.Accept(access.HTTPToken(r)):
		m.Handler().ServeHTTP(w, r)
	case n.started.Load():
		n.instances[0].gate.Metrics(m.Handler(), m.Health()).ServeHTTP(w, r)
	default:
		m.Health().ServeHTTP(w, r)
	}
}

// observe is called once for each of the node's servers, before it serves. The interceptors see
// every unary call, refused ones too, and the hook is the row store's. Either may be nil.
func (n *Node) observe(address string) ([]grpc.UnaryServerInterceptor, func(what string, took time.Duration)) {
	if n.config.HTTP == "" {
		return nil, nil
	}
	m := n.observer.metrics
	return []grpc.UnaryServerInterceptor{m.Interceptor(address)}, m.StoreHook(address)
}

// observeRefusal returns what counts the calls that a server refuses unread, which no interceptor sees.
func (n *Node) observeRefusal(address string) func(method string, err error) {
	if n.observer.metrics == nil {
		return func(string, error) {}
	}
	count := n.observer.metrics.Interceptor(address)
	return func(method string, err error) {
		_, _ = count(context.Background(), nil, &grpc.UnaryServerInfo{FullMethod: method}, func(context.Context, any) (any, error) { return nil, err })
	}
}

// observeRoles adds what can be read off the started roles.
func (n *Node) observeRoles() {
	m := n.observer.metrics
	for _, s := range n.instances {
		r := s.role
		server := metrics.Server{Address: r.Address(), Coordinator: r.parts.Coordinator, Client: r.client, Pool: r.pool}
		if r.member.Role == coord.RoleMaster {
			m.AddMaster(server, r.Leading)
			continue
		}
		m.AddRegionServer(server, func() (uint64, bool) {
			return r.self().GetRegions(), r.service.serving()
		}, func() bool { return r.self().GetTrouble() != "" })
		if d, ok := r.service.(*regionServerService); ok {
			m.AddDamage(server, d.rows.Damaged)
			for _, table := range d.config.Handlers.Tables() {
				s.methods.AddTable(table)
				for _, name := range d.config.Handlers.Names(table) {
					m.AddMethod(server, table, name, name == method.OnAlarm, d.rows.Parked)
				}
			}
		}
	}
}

// mountPages adds what a node shows over HTTP. It runs once, when every role has started. Its
// routes are reached only with the right to read the whole cluster.
func (n *Node) mountPages(mux *http.ServeMux) {
	r := n.instances[0].role
	page := ui.New(ui.Config{
		Address: r.Address(), Client: r.client, Pool: r.pool, Coordinator: r.parts.Coordinator,
		Anonymous: n.anonymousPool(), Guarded: n.config.Secrets != nil,
	})
	n.cleanups = append(n.cleanups, page.Close)
	page.Mount(mux)
	n.observeRoles()
}
