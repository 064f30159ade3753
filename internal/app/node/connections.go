package node

import (
	"context"
	"log/slog"
	"maps"
	"math"
	"net"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/rootmeta/rootmeta/internal/app/access"
)

const (
	maxGRPCConns = 16_384
	maxHTTPConns = 1024

	roomEvery = 50 * time.Millisecond
	warnEvery = time.Minute
)

// descriptors returns how many files this process may have open. Connections get only a share of
// them: a server that cannot open the store's files loses its lease.
func descriptors() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// connections bounds what some listeners have accepted, together. Further callers wait in the
// kernel's backlog: to refuse them would tell a master that the server is dead.
//
// It finds out which have closed by asking them. netutil.LimitListener wraps them instead, and gRPC
// sets its TCP timeout, and spares idle connections a buffer, only for a bare *net.TCPConn.
type connections struct {
	kind string
	most int
	log  *slog.Logger

	// unproven holds, by remote address, when each connection came that has not yet shown a valid token.
	// It is empty unless wary is set.
	wary     bool
	unproven sync.Map

	mu       sync.Mutex
	accepted map[*net.TCPConn]*boundedListener
	lastOpen int // how many were open at the last count
	warned   time.Time
}

func newGRPCConnections(log *slog.Logger) *connections {
	return &connections{kind: "gRPC", most: min(maxGRPCConns, descriptors()/2), log: log, accepted: map[*net.TCPConn]*boundedListener{}}
}

func newHTTPConnections(log *slog.Logger) *connections {
	return &connections{kind: "HTTP", most: min(maxHTTPConns, descriptors()/8), log: log, accepted: map[*net.TCPConn]*boundedListener{}}
}

// admit counts a connection, if there is room.
func (c *connections) admit(conn *net.TCPConn, from *boundedListener) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.accepted) >= min(c.most, 2*c.lastOpen) {
		full := len(c.accepted) >= c.most
		maps.DeleteFunc(c.accepted, func(conn *net.TCPConn, _ *boundedListener) bool { return c.gone(conn, full) })
		c.lastOpen = len(c.accepted)
	}
	if len(c.accepted) < c.most && !from.hungUp {
		if c.accepted[conn] = from; c.wary {
			c.unproven.Store(conn.RemoteAddr(), time.Now())
		}
		return true
	}
	if !from.hungUp && time.Since(c.warned) > warnEvery {
		c.warned = time.Now()
		c.log.Warn("the node has its limit of connections; new ones wait", "kind", c.kind, "limit", c.most)
	}
	return false
}

// gone reports whether a connection has closed. When there is no room, it closes one that has had its chance to show a token.
func (c *connections) gone(conn *net.TCPConn, full bool) bool {
	const chance = time.Second
	came, _ := c.unproven.Load(conn.RemoteAddr())
	if at, ok := came.(time.Time); ok && full && time.Since(at) > chance {
		_ = conn.Close() // It may be closed already.
	}
	closed := isClosed(conn)
	if closed {
		c.unproven.Delete(conn.RemoteAddr())
	}
	return closed
}

// vouch is the interceptor for calls that have passed the gate. Its messages are of any type because gRPC's are.
func (c *connections) vouch(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if caller, ok := peer.FromContext(ctx); ok && !access.Public(info.FullMethod) {
		if _, unproven := c.unproven.Load(caller.Addr); unproven {
			c.unproven.Delete(caller.Addr)
		}
	}
	return handler(ctx, request)
}

func isClosed(conn *net.TCPConn) bool {
	raw, err := conn.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

func (c *connections) bound(listener net.Listener) *boundedListener {
	closed := make(chan struct{})
	return &boundedListener{Listener: listener, connections: c, closed: closed, markClosed: sync.OnceFunc(func() { close(closed) })}
}

type boundedListener struct {
	net.Listener
	connections *connections
	closed      <-chan struct{}
	markClosed  func()
	hungUp      bool // under the mutex of connections
}

func (l *boundedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	for tcp, ok := conn.(*net.TCPConn); ok && !l.connections.admit(tcp, l); {
		select {
		case <-time.After(roomEvery):
		case <-l.closed:
			_ = conn.Close() // It was never used.
			return nil, net.ErrClosed
		}
	}
	return conn, err
}

func (l *boundedListener) Close() error {
	l.markClosed()
	return l.Listener.Close()
}

// hangUp closes what the listener has accepted, and admits no more.
func (l *boundedListener) hangUp() {
	l.connections.mu.Lock()
	defer l.connections.mu.Unlock()
	l.hungUp = true
	for conn, from := range l.connections.accepted {
		if from == l {
			_ = conn.Close() // It may be closed already.
		}
	}
}
