// Package node assembles each kind of server process from the other packages. It has no
// handlers of its own.
//
// A [Node] owns what a process owns: the store's lock, the coordinator and the ports. A [Role] is
// the master or region server inside, and runs as well on a simulation's [Parts].
package node

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/access"
	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/app/memlimit"
	"github.com/rootmeta/rootmeta/internal/app/metrics"
	"github.com/rootmeta/rootmeta/internal/rpc/local"
	"github.com/rootmeta/rootmeta/internal/store/postgres"
	"github.com/rootmeta/rootmeta/region"
)

// A Node is a running master, region server or standalone cluster.
type Node struct {
	config Config
	// instances holds one instance, or a standalone cluster's master and then its region servers.
	instances []*instance
	servers   int // how many of them share the process's limits
	memory    *memlimit.Gauge
	// connections are those of all the instances.
	connections *admit.Connections
	// local has their ports, for the calls that need not leave the process.
	local local.Servers
	// database is the store, if that is in PostgreSQL.
	database *postgres.Store
	// cleanups run last, in reverse order.
	cleanups []func() error

	httpAddress string       // as advertised; empty if there is none
	site        http.Handler // set before started
	apiAddress  string
	api         http.Handler // as site
	drainAPI    func(context.Context)
	closeHTTP   []func()
	observer    observer

	// Until started is set, only the goroutine that starts the node may look at its instances.
	started, leaving atomic.Bool
	ending
	stopping sync.Once
}

// An instance is a role with its port and its session. A failed start may leave any of them nil but the port.
type instance struct {
	methods metrics.Methods
	port    *port
	role    *Role
	limiter *admit.Limiter
	gate    *access.Gate // nil if the cluster has no secret
	observe func(what string, took time.Duration)
	// leave ends the session with the coordinator; without a word, if ctx is done.
	leave    func(ctx context.Context) error
	stopping sync.Once
}

// start builds a node, and takes it apart again if that fails.
func start(ctx context.Context, config Config, listen string, build func(context.Context, *Node, binding) error) (*Node, error) {
	config, err := config.complete(listen)
	if err != nil {
		return nil, err
	}
	b, err := parseBinding(config.Listen, config.Advertise)
	if err != nil {
		return nil, err
	}
	web, webErr := b.forHTTP("--http", config.HTTP)
	api, apiErr := b.forHTTP("--api", config.API)
	if err := cmp.Or(webErr, apiErr); err != nil {
		return nil, err
	}
	if config, err = config.secure(b, web, api); err != nil {
		return nil, err
	}
	n := &Node{config: config, servers: 1, memory: &memlimit.Gauge{LimitBytes: config.MemoryBytes},
		connections: admit.GRPCConnections(config.Limits, config.Logger, config.Secrets != nil), ending: newEnding()}
	ctx, cancel := n.until(ctx)
	defer cancel()
	if config.HTTP != "" {
		n.beginObserving()
		n.httpAddress, _, err = n.listenHTTP(ctx, web, admit.HTTPConnections(config.Logger), maxHeaderBytes, n.probes(web))
	}
	if err == nil && config.API != "" {
		n.apiAddress, n.drainAPI, err = n.listenHTTP(ctx, api, admit.APIConnections(config.Limits, config.Logger), maxAPIHeaderBytes, http.HandlerFunc(n.serveAPI))
	}
	if err == nil {
		err = build(ctx, n, b)
	}
	if err != nil {
		err = cmp.Or(n.Err(), err)
		prompt, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		if err := n.Shutdown(prompt); err != nil {
			config.Logger.Warn("cleaning up after a failed start", "error", err)
		}
		return nil, err
	}
	if config.HTTP != "" {
		n.site = n.pages()
	}
	if config.API != "" {
		n.api = n.newAPI()
	}
	n.started.Store(true)
	return n, nil
}

func (n *Node) listen(ctx context.Context, b binding) (*instance, error) {
	listener, address, err := b.listen(ctx)
	if err != nil {
		return nil, err
	}
	interceptors, hook := n.observe(address)
	log := n.config.Logger.With("server", address)
	interceptors = append(interceptors, logSlow(log, n.config.SlowRequest))
	s := &instance{observe: hook}
	guards, options := n.guard(s)
	interceptors = slices.Concat(interceptors, guards, []grpc.UnaryServerInterceptor{auditMends(s, log)})
	s.port = newPort(n.connections.Bound(listener), address, &n.local, interceptors, append(options, n.config.ServerOptions...))
	health.RegisterHealthServer(s.port.server, healthService{node: n, server: s.port.server})
	n.instances = append(n.instances, s)
	return s, nil
}

// attach gives an instance its role, and opens its port to callers.
func (n *Node) attach(s *instance, newRole func(Config, Parts) (*Role, error), config Config, parts Parts) error {
	parts.Address, parts.Services = s.port.address, s.limiter.Registrar(s.port.batches, n.observeRefusal(s.port.address))
	parts.HTTP, parts.Observe, parts.Gate, parts.Exhausted = n.httpAddress, s.observe, s.gate, n.memory.Exhausted
	parts.Shortcuts = n.ownerShortcut()
	if m := n.observer.metrics; m != nil {
		s.methods = m.Methods(s.port.address)
		parts.Methods = s.methods
	}
	role, err := newRole(config, parts)
	if err != nil {
		return err
	}
	s.role = role
	context.AfterFunc(role.over, func() {
		if err := role.Err(); err != nil {
			n.end(err)
		}
	})
	s.port.serve(n.end)
	return nil
}

// Address returns the advertised address. A standalone cluster's is its master's.
func (n *Node) Address() string { return n.instances[0].port.address }

// Client returns a client that has the node's credentials. It closes when the node stops.
func (n *Node) Client() *client.Client { return n.instances[0].role.client }

// HTTPAddress returns the advertised address of the page, the metrics and the probes, if they are served.
func (n *Node) HTTPAddress() string { return n.httpAddress }

// APIAddress returns the advertised address of the HTTP API, if it is served.
func (n *Node) APIAddress() string { return n.apiAddress }

// Addresses returns [Node.Address], and then those of a standalone cluster's region servers.
func (n *Node) Addresses() []string {
	addresses := make([]string, len(n.instances))
	for i, s := range n.instances {
		addresses[i] = s.port.address
	}
	return addresses
}

// Shutdown stops the node. It finishes the API's requests, and a region server then hands its regions over, for as
// long as ctx allows. A standalone cluster has nobody to hand them to.
func (n *Node) Shutdown(ctx context.Context) (err error) {
	n.stopping.Do(func() {
		n.leaving.Store(true)
		if n.drainAPI != nil && n.started.Load() { // Its requests go through the node's own port, so they come first.
			patience, cancel := context.WithTimeout(ctx, gatewayTimeout)
			n.drainAPI(patience)
			cancel()
		}
		errs := make([]error, len(n.instances))
		var rest sync.WaitGroup
		for i, s := range n.instances {
			if i == 0 { // First, or a standalone cluster's master would fail its servers over.
				errs[i] = s.stop(ctx, ctx)
			} else {
				rest.Go(func() { errs[i] = s.stop(doneContext(), ctx) })
			}
		}
		rest.Wait()
		err = errors.Join(errs...)
		for _, closeHTTP := range n.closeHTTP {
			closeHTTP()
		}
		for _, cleanup := range slices.Backward(n.cleanups) {
			err = errors.Join(err, cleanup())
		}
		n.end(nil)
	})
	return err
}

// Crash stops the node as abruptly as it can from within the process: nobody is told, and its
// ZooKeeper session is left to expire.
func (n *Node) Crash() {
	_ = n.Shutdown(doneContext()) // A crash reports nothing.
}

// CrashServer is [Node.Crash] for one of [Node.Addresses] alone.
func (n *Node) CrashServer(address string) error {
	i := slices.Index(n.Addresses(), address)
	if i < 0 {
		return region.Errorf(region.ErrInvalid, "this process runs no server at %s", region.Escape(address))
	}
	_ = n.instances[i].stop(doneContext(), doneContext()) // A crash reports nothing.
	return nil
}

// stop lets the role hand over while handOver lasts, and running calls finish while drain does.
func (s *instance) stop(handOver, drain context.Context) (err error) {
	s.stopping.Do(func() {
		if handOver.Err() != nil {
			s.port.close(drain)
			if s.role != nil {
				s.role.shortenJournals(drain)
			}
		}
		if s.role != nil {
			err = s.role.Shutdown(handOver)
		}
		if s.leave != nil {
			err = errors.Join(err, s.leave(handOver))
		}
		s.port.close(drain)
	})
	return err
}
