package node

import (
	"log/slog"
	"math"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	mostGRPCConns = 16_384
	mostHTTPConns = 1024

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

	mu       sync.Mutex
	accepted []*net.TCPConn
	lastOpen int // how many were open at the last count
	warned   time.Time
}

func newGRPCConnections(log *slog.Logger) *connections {
	return &connections{kind: "gRPC", most: min(mostGRPCConns, descriptors()/2), log: log}
}

func newHTTPConnections(log *slog.Logger) *connections {
	return &connections{kind: "HTTP", most: min(mostHTTPConns, descriptors()/8), log: log}
}

// admit counts a connection, if there is room.
func (c *connections) admit(conn *net.TCPConn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.accepted) >= min(c.most, 2*c.lastOpen) {
		c.accepted = slices.DeleteFunc(c.accepted, isClosed)
		c.lastOpen = len(c.accepted)
	}
	if len(c.accepted) < c.most {
		c.accepted = append(c.accepted, conn)
		return true
	}
	if time.Since(c.warned) > warnEvery {
		c.warned = time.Now()
		c.log.Warn("the node has its limit of connections; new ones wait", "kind", c.kind, "limit", c.most)
	}
	return false
}

func isClosed(conn *net.TCPConn) bool {
	raw, err := conn.SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

func (c *connections) bound(listener net.Listener) net.Listener {
	closed := make(chan struct{})
	return &boundedListener{listener, c, closed, sync.OnceFunc(func() { close(closed) })}
}

type boundedListener struct {
	net.Listener
	connections *connections
	closed      <-chan struct{}
	markClosed  func()
}

func (l *boundedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	for tcp, ok := conn.(*net.TCPConn); ok && !l.connections.admit(tcp); {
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
