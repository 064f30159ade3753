package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc/local"
	"github.com/rootmeta/rootmeta/internal/rpc/rpcserver"
	"github.com/rootmeta/rootmeta/region"
)

// drainTimeout is how long a closing port lets running calls finish. Long polls are cut short.
const drainTimeout = 250 * time.Millisecond

// A binding is where to listen, and what to tell others.
type binding struct {
	host, port                     string
	advertisedHost, advertisedPort string // the port is "0" for the one listened on
}

func parseBinding(listen, advertise string) (binding, error) {
	host, port, err := net.SplitHostPort(listen)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return binding{}, region.Errorf(region.ErrInvalid, `--listen "%s" is not HOST:PORT`, region.Escape(listen))
	}
	b := binding{host: host, port: port, advertisedHost: host, advertisedPort: "0"}
	flag, text := "--listen", listen
	if advertise != "" {
		flag, text = "--advertise", advertise
		if b.advertisedHost, b.advertisedPort, err = net.SplitHostPort(advertise); err != nil {
			b.advertisedHost, b.advertisedPort = strings.Trim(advertise, "[]"), "0"
		}
	}
	if b.advertisedHost == "" || net.ParseIP(b.advertisedHost).IsUnspecified() {
		return binding{}, region.Errorf(region.ErrInvalid, "cannot advertise %s, which is no address that others can reach: give --advertise HOST:PORT", region.Escape(text))
	}
	if hosts, err := coord.ParseHosts(b.advertised(1)); err != nil || hosts[0] != b.advertised(1) {
		return binding{}, region.Errorf(region.ErrInvalid, `%s "%s" is not HOST:PORT`, flag, region.Escape(text))
	}
	return b, nil
}

func (b binding) advertised(listening int) string {
	if b.advertisedPort == "0" {
		return net.JoinHostPort(b.advertisedHost, strconv.Itoa(listening))
	}
	return net.JoinHostPort(b.advertisedHost, b.advertisedPort)
}

func (b binding) loopback() bool {
	return strings.EqualFold(b.host, "localhost") || net.ParseIP(b.host).IsLoopback()
}

// sibling returns a binding to any free port of the same host.
func (b binding) sibling() binding {
	b.port, b.advertisedPort = "0", "0"
	return b
}

// forHTTP returns the binding of the node's --http or --api. One that listens everywhere is advertised
// under the node's own host.
func (b binding) forHTTP(flag, listen string) (binding, error) {
	if listen == "" {
		return binding{}, nil
	}
	host, port, err := net.SplitHostPort(listen)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return binding{}, region.Errorf(region.ErrInvalid, `%s "%s" is not HOST:PORT`, flag, region.Escape(listen))
	}
	web := binding{host: host, port: port, advertisedHost: host, advertisedPort: "0"}
	if host == "" || host == b.host || net.ParseIP(host).IsUnspecified() {
		web.advertisedHost = b.advertisedHost
	}
	return web, nil
}

// listen makes every socket of a node.
func (b binding) listen(ctx context.Context) (listener net.Listener, advertised string, err error) {
	address := net.JoinHostPort(b.host, b.port)
	listener, err = new(net.ListenConfig).Listen(ctx, "tcp", address)
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // The rest repeats the address.
	}
	if err != nil {
		return nil, "", fmt.Errorf("cannot listen on %s: %w", region.Escape(address), err)
	}
	bound, _ := listener.Addr().(*net.TCPAddr)
	return listener, b.advertised(bound.Port), nil
}

// A port is a listening socket and its gRPC server.
type port struct {
	address  string // as advertised
	listener *admit.Listener
	server   *grpc.Server
	batches  *rpcserver.Batches // Services are registered through it.
	local    *local.Server      // the way in for calls from the same process
	served   chan struct{}      // nil until serve
}

func newPort(
	listener *admit.Listener, address string, own *local.Servers, interceptors []grpc.UnaryServerInterceptor, options []grpc.ServerOption,
) *port {
	// What the handlers use is closed after the port, so they must have returned by then.
	server := rpcserver.New(append([]grpc.ServerOption{grpc.ChainUnaryInterceptor(interceptors...), grpc.WaitForHandlers(true)}, options...)...)
	p := &port{address: address, listener: listener, server: server, local: own.Add(address, server)}
	p.batches = rpcserver.NewBatches(p.local, interceptors...)
	return p
}

// serve starts answering. Every service must be registered by then.
func (p *port) serve(fail func(error)) {
	p.served = make(chan struct{})
	go func() {
		defer close(p.served)
		if err := p.server.Serve(p.listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			fail(fmt.Errorf("serving %s: %w", p.address, err))
		}
	}()
}

// close lets running calls finish for a moment, unless ctx is done.
func (p *port) close(ctx context.Context) {
	defer p.batches.Close()
	if ctx.Err() == nil {
		p.batches.Close()
		ctx, cancel := context.WithTimeout(ctx, drainTimeout)
		defer cancel()
		defer context.AfterFunc(ctx, p.stop)()
		p.server.GracefulStop()
		p.local.Drain()
	}
	p.stop()
	p.local.Drain()
	if p.served != nil {
		<-p.served
	}
	_ = p.listener.Close() // The server has closed it, if it ever served.
}

// stop hangs up first, since gRPC would wait out the handshake of a caller that says nothing.
func (p *port) stop() {
	p.listener.HangUp()
	p.local.HangUp()
	p.server.Stop()
}
