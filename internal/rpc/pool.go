// Package rpc carries rootmeta over gRPC: connections, and routes and errors across the wire.
//
// Every call of rootmeta's own is unary; one that waits for news is a long poll. So each call is authorized
// afresh, and none holds up a shutdown. That holds too for the calls that share a stream: see [Pool.Batching].
package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// MaxMessageBytes bounds a request or a reply, and MaxHeaderBytes what comes before a request. Paged replies stop at [PageBytes].
const (
	MaxMessageBytes = 32 << 20
	PageBytes       = 1 << 20
	MaxHeaderBytes  = 16 << 10
)

// WindowBytes is fixed, which also spares each call the pings that size a window.
const WindowBytes = 4 << 20

const (
	keepaliveEvery = 10 * time.Second
	// An error travels in trailers, with its keys and routes. gRPC's own limit is due to fall to 8 KiB.
	maxTrailerBytes = 16 << 20
	// Past maxConns, a pool closes the connections that have not been used for connIdle.
	maxConns = 256
	connIdle = time.Minute
)

// Credentials say how to call other nodes. The zero value is plain text with no token.
type Credentials struct {
	TLS   *tls.Config
	Token string
	// Insecure lets the token go beyond loopback without TLS.
	Insecure bool
}

// A Pool keeps one connection to each address.
type Pool struct {
	// Alive, if it is set before the first call, returns a context that ends when the server at an
	// address is declared dead, or nil if nothing is known. A call to a frozen server then ends too.
	Alive   func(address string) context.Context
	options []grpc.DialOption
	batches bool
	near    func(address string) bool // nil without the option [Near]
	streams sync.WaitGroup            // their goroutines

	mu      sync.Mutex
	conns   map[string]*pooled // nil once closed
	periods map[caller]*period
}

type pooled struct {
	*grpc.ClientConn
	used time.Time
}

// NewPool returns an empty pool. The options come after the pool's own.
func NewPool(creds Credentials, options ...grpc.DialOption) *Pool {
	transport := insecure.NewCredentials()
	if creds.TLS != nil {
		transport = credentials.NewTLS(creds.TLS)
	}
	own := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: 3 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: keepaliveEvery, Timeout: keepaliveEvery}),
		grpc.WithMaxHeaderListSize(maxTrailerBytes),
		grpc.WithStaticStreamWindowSize(WindowBytes),
		grpc.WithStaticConnWindowSize(4 * WindowBytes),
		ownCodec(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageBytes), grpc.MaxCallSendMsgSize(MaxMessageBytes)),
	}
	if creds.Token != "" {
		own = append(own, grpc.WithPerRPCCredentials(FixedTokens(creds.Token).Credentials(creds.Insecure)))
	}
	var near Near
	for _, option := range options {
		if given, ok := option.(Near); ok {
			near = given
		}
	}
	return &Pool{
		near:    near.Has,
		options: append(own, options...), batches: len(options) == 0 || slices.Contains(options, grpc.DialOption(Harmless{})),
		conns: map[string]*pooled{}, periods: map[caller]*period{},
	}
}

// Conn returns the way to call address. It connects on the first call. The errors of its calls
// have kinds: the server's own, or [ErrNoReply].
func (p *Pool) Conn(address string) grpc.ClientConnInterface {
	return conn{p, address}
}

// Refuses reports whether nothing listens at address now. Between dials a connection repeats its last
// failure, which may be older than the server, so a refusal counts only if a new connection meets it too.
func (p *Pool) Refuses(ctx context.Context, address string) bool {
	refused := func(p *Pool) bool {
		_, err := wire.NewGatewayClient(p.Conn(address)).Cluster(ctx, &wire.ClusterRequest{})
		return errors.Is(err, ErrRefused)
	}
	if !refused(p) {
		return false
	}
	fresh := &Pool{options: p.options, conns: map[string]*pooled{}}
	defer fresh.Close()
	return refused(fresh)
}

// Close closes every connection. Later calls fail.
func (p *Pool) Close() error {
	p.mu.Lock()
	conns := p.conns
	for _, now := range p.periods {
		now.end.Stop()
	}
	p.conns, p.periods = nil, nil
	p.mu.Unlock()
	defer p.streams.Wait()
	var err error
	for _, c := range conns {
		err = errors.Join(err, c.Close())
	}
	return err
}

// ErrClosed is the error of a call through a closed pool.
var ErrClosed = errors.New("the client is closed")

// Bare returns the connection to address, whose errors are gRPC's own. It stays the pool's to close.
func (p *Pool) Bare(address string) (*grpc.ClientConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		return nil, ErrClosed
	}
	c := p.conns[address]
	if c == nil {
		cc, err := grpc.NewClient("passthrough:///"+address, p.options...)
		if err != nil {
			return nil, region.Errorf(region.ErrInvalid, "bad address %s: %v", region.Escape(address), err)
		}
		p.closeIdle()
		c = &pooled{ClientConn: cc}
		p.conns[address] = c
	}
	c.used = time.Now()
	return c.ClientConn, nil
}

func (p *Pool) closeIdle() {
	if len(p.conns) < maxConns {
		return
	}
	for address, c := range p.conns {
		if time.Since(c.used) > connIdle {
			_ = c.Close() // It fails only if it is closed already.
			delete(p.conns, address)
		}
	}
}

type conn struct {
	pool    *Pool
	address string
}

// Invoke has gRPC's signature, which is why its messages are of any type.
func (c conn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	ctx, span := StartCall(ctx, method, c.address)
	err := c.invoke(withTraceHeaders(ctx), method, request, reply, options)
	span.End(Outcome(err))
	return err
}

func (c conn) invoke(ctx context.Context, method string, request, reply any, options []grpc.CallOption) error {
	cc, err := c.pool.Bare(c.address)
	if err != nil {
		return err
	}
	var reached peer.Peer // gRPC sets it only once the call has a stream.
	if err := c.whileAlive(ctx, func(ctx context.Context) error {
		return cc.Invoke(ctx, method, request, reply, append(options, grpc.Peer(&reached))...)
	}); err != nil {
		// gRPC encodes a request only once it has a stream, and so reports a bad one as it would a lost one.
		if m, ok := request.(proto.Message); ok && status.Code(err) == codes.Internal {
			if _, err := proto.Marshal(m); err != nil {
				return region.Errorf(region.ErrInvalid, "cannot send the request: %v", err)
			}
		}
		return callError(err, c.address, reached.Addr != nil)
	}
	return nil
}

func (c conn) whileAlive(ctx context.Context, call func(context.Context) error) error {
	var alive context.Context
	if c.pool.Alive != nil {
		alive = c.pool.Alive(c.address)
	}
	if alive == nil {
		return call(ctx)
	}
	if alive.Err() == nil {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(alive, cancel)()
		if err := call(ctx); err == nil || alive.Err() == nil {
			return err
		}
	}
	return status.Error(codes.Unavailable, "it has been declared dead")
}

func (c conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	cc, err := c.pool.Bare(c.address)
	if err != nil {
		return nil, err
	}
	return cc.NewStream(ctx, desc, method, options...)
}

// AllowPings lets a [Pool] ping a server as often as it does.
func AllowPings() grpc.ServerOption {
	return grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: keepaliveEvery / 2, PermitWithoutStream: true})
}
