package admit

import (
	"cmp"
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
)

const (
	maxGRPCConns = 16_384
	maxHTTPConns = 1024

	roomEvery = 50 * time.Millisecond
	warnEvery = time.Minute
)

// Descriptors returns how many files this process may have open. Connections get only a share of
// them: a server that cannot open the store's files loses its lease.
func Descriptors() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// Connections bounds what some listeners have accepted, together. Further callers wait in the
// kernel's backlog: to refuse them would tell a master that the server is dead.
//
// It finds out which have closed by asking them. netutil.LimitListener wraps them instead, and gRPC
// sets its TCP timeout, and spares idle connections a buffer, only for a bare *net.TCPConn.
type Connections struct {
	kind string
	most int
	log  *slog.Logger

	// unproven holds, by remote address, when each connection came that has not yet shown a valid token.
	// It is empty unless wary is set.
	wary     bool
	unproven sync.Map

	mu       sync.Mutex
	accepted map[*net.TCPConn]*Listener
	lastOpen int // how many were open at the last count
	warned   time.Time
}

// GRPCConnections returns the bound for a process's gRPC ports. If wary, those that show no token give way.
func GRPCConnections(limits Limits, log *slog.Logger, wary bool) *Connections {
	most := min(cmp.Or(limits.Connections, maxGRPCConns), Descriptors()/2)
	return &Connections{wary: wary, kind: "gRPC", most: most, log: log, accepted: map[*net.TCPConn]*Listener{}}
}

// HTTPConnections returns the bound for one HTTP port.
func HTTPConnections(log *slog.Logger) *Connections {
	return &Connections{kind: "HTTP", most: min(maxHTTPConns, Descriptors()/8), log: log, accepted: map[*net.TCPConn]*Listener{}}
}

// admit counts a connection, if there is room.
func (c *Connections) admit(conn *net.TCPConn, from *Listener) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.accepted) >= min(c.most, 2*c.lastOpen) {
		full := len(c.accepted) >= c.most
		maps.DeleteFunc(c.accepted, func(conn *net.TCPConn, _ *Listener) bool { return c.gone(conn, full) })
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
func (c *Connections) gone(conn *net.TCPConn, full bool) bool {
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

// Vouch is the interceptor for calls that have passed the gate, which all but probes need a token for. Its messages are of any type because gRPC's are.
func (c *Connections) Vouch(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if caller, ok := peer.FromContext(ctx); ok && costs[info.FullMethod].class != classProbes {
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

// Bound returns a listener that keeps to the bound.
func (c *Connections) Bound(listener net.Listener) *Listener {
	closed := make(chan struct{})
	return &Listener{Listener: listener, connections: c, closed: closed, markClosed: sync.OnceFunc(func() { close(closed) })}
}

// A Listener accepts what its [Connections] have room for.
type Listener struct {
	net.Listener
	connections *Connections
	closed      <-chan struct{}
	markClosed  func()
	hungUp      bool // under the mutex of connections
}

// Accept waits for room.
func (l *Listener) Accept() (net.Conn, error) {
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

// Close also ends a wait for room.
func (l *Listener) Close() error {
	l.markClosed()
	return l.Listener.Close()
}

// HangUp closes what the listener has accepted, and admits no more.
func (l *Listener) HangUp() {
	l.connections.mu.Lock()
	defer l.connections.mu.Unlock()
	l.hungUp = true
	for conn, from := range l.connections.accepted {
		if from == l {
			_ = conn.Close() // It may be closed already.
		}
	}
}
