package coord

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

const (
	maxPacketBytes   = 1 << 20
	maxRequestBytes  = 64 << 10
	handshakeTimeout = 2 * time.Second
	// The pause between rounds of the hosts doubles.
	firstRedialPause, longestRedialPause = 50 * time.Millisecond, time.Second
)

var errDisconnected = errors.New("the connection was lost")

// A session is one ZooKeeper session. It reconnects as often as it must, but unlike a bare zk.Conn
// it never turns into another session.
type session struct {
	secrets []string // that it has shown; the keeper's own
	conn    *zk.Conn
	options Options
	note    func(error)
	rounds  *atomic.Int64
	changed chan struct{} // signalled when connected changes, or the session expires
	// connections counts the connections that have been set up.
	connections atomic.Int64
	connected   atomic.Bool
	// over ends when the session expires or is given up. It then dials no more.
	over context.Context
	end  context.CancelFunc

	mu        sync.Mutex
	hosts     []string
	attempts  int // since the last connection
	next      int
	untried   []string // addresses of the host at next, in this round
	socket    net.Conn
	handshake *time.Timer
}

func openSession(address Address, options Options, note func(error), rounds *atomic.Int64) (*session, error) {
	s := &session{options: options, note: note, rounds: rounds, changed: make(chan struct{}, 1)}
	s.over, s.end = context.WithCancel(context.Background())
	conn, _, err := zk.Connect(address.Hosts, options.SessionTimeout,
		zk.WithDialer(s.dial), zk.WithHostProvider(s), zk.WithEventCallback(s.observe), zk.WithLogger(s), zk.WithLogInfo(false),
		zk.WithMaxBufferSize(maxPacketBytes), zk.WithMaxConnBufferSize(maxRequestBytes))
	if err != nil {
		s.end()
		return nil, fmt.Errorf("ZooKeeper at %s: %w", address, err)
	}
	s.conn = conn
	return s, nil
}

// observe runs on the library's goroutines. Its event channel would drop events.
func (s *session) observe(event zk.Event) {
	if event.Type != zk.EventSession {
		return
	}
	if event.State == zk.StateExpired {
		s.end()
		s.hangUp()
	}
	up := event.State == zk.StateHasSession
	if up {
		s.connections.Add(1)
	}
	if s.connected.Swap(up) != up {
		wait.Wake(s.changed)
	}
}

func (s *session) dial(network, host string, _ time.Duration) (net.Conn, error) {
	s.mu.Lock()
	triedAll := len(s.untried) == 0 && s.attempts > 1 && (s.attempts-1)%len(s.hosts) == 0
	s.mu.Unlock()
	if triedAll {
		// A session that is still alive must not be slept away.
		pause := min(firstRedialPause<<min(s.rounds.Add(1), 8), longestRedialPause, s.options.SessionTimeout/4)
		_ = wait.Sleep(s.over, pause) // If the session is over, the dial says so.
	}
	// A frozen host accepts and says nothing, and the library would wait for it for many session timeouts.
	limit := min(handshakeTimeout, s.options.SessionTimeout/2)
	ctx, cancel := context.WithTimeout(s.over, limit)
	defer cancel()
	socket, err := s.connect(ctx, network, host)
	if err != nil {
		if s.over.Err() == nil {
			s.note(err)
		}
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handshake != nil {
		s.handshake.Stop()
	}
	s.socket, s.handshake = socket, time.AfterFunc(limit, func() { _ = socket.Close() })
	return &greetedConn{Conn: socket, unchecked: 3, granted: s.noteGranted, note: func(err error) {
		if s.over.Err() == nil {
			s.note(err)
		}
	}}, nil
}

// A greetedConn fails unless the server begins as ZooKeeper does, with a length below 256. The
// library allocates that length whatever its limits, and "HTTP" reads as more than a gigabyte.
type greetedConn struct {
	net.Conn
	unchecked int // how many more bytes must be zero
	note      func(error)
	// head is the start of the greeting: its length, the protocol's version, and the session's timeout in milliseconds.
	head    []byte
	granted func(time.Duration)
}

func (s *session) noteGranted(timeout time.Duration) {
	if timeout > 0 && timeout != s.options.SessionTimeout.Truncate(time.Millisecond) && s.connections.Load() == 0 {
		s.options.Log.Warn("ZooKeeper has granted another session timeout than was asked for; see its minSessionTimeout and maxSessionTimeout",
			"asked", s.options.SessionTimeout, "granted", timeout)
	}
}

func (c *greetedConn) Read(p []byte) (int, error) {
	const headBytes = 12
	n, err := c.Conn.Read(p)
	if missing := headBytes - len(c.head); missing > 0 {
		if c.head = append(c.head, p[:min(n, missing)]...); len(c.head) == headBytes && c.head[0] == 0 {
			c.granted(time.Duration(binary.BigEndian.Uint32(c.head[8:])) * time.Millisecond)
		}
	}
	for i := 0; i < n && c.unchecked > 0; i, c.unchecked = i+1, c.unchecked-1 {
		if p[i] != 0 {
			err = fmt.Errorf("what answers at %s is not ZooKeeper's client port, or needs zks://", c.RemoteAddr())
			c.note(err)
			return 0, err
		}
	}
	switch {
	case err == nil || c.unchecked == 0:
	case errors.Is(err, net.ErrClosed):
		c.note(fmt.Errorf("%s accepts a connection, and says nothing", c.RemoteAddr()))
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		c.note(fmt.Errorf("%s hangs up: it has no quorum, has its limit of connections from this host, or expects another scheme", c.RemoteAddr()))
	default: // With TLS 1.3, it is only now that a client hears that its certificate is refused.
		c.note(fmt.Errorf("%s: %w", c.RemoteAddr(), err))
	}
	return n, err
}

func (s *session) hangUp() {
	s.mu.Lock()
	socket := s.socket
	s.mu.Unlock()
	if socket != nil {
		_ = socket.Close() // The library may have closed it first.
	}
}

// close tells ZooKeeper only if asked to. A session that is left to expire keeps its nodes, so the
// next one can take them over without anyone seeing them gone.
func (s *session) close(tell bool) {
	s.end()
	if tell && s.connected.Load() {
		s.conn.Close()
	}
	s.hangUp()
	go s.conn.Close() // With no connection, it waits a second for a reply that cannot come.
}

// Init, with Len, Next and Connected, makes a zk.HostProvider that leaves names to be resolved in
// each round. The library's own resolves them once.
func (s *session) Init(hosts []string) error {
	s.hosts = hosts
	return nil
}

func (s *session) Len() int { return len(s.hosts) }

// Next reports the end of a round only once the session is over: that is the one place where a
// disconnected zk.Conn looks whether it was closed, and it otherwise sleeps a second there.
func (s *session) Next() (host string, endOfRound bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.untried) == 0 {
		s.attempts++
		s.next = (s.next + 1) % len(s.hosts)
	}
	return s.hosts[s.next], s.over.Err() != nil
}

func (s *session) Connected() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts, s.untried = 0, nil
	s.rounds.Store(0)
	s.handshake.Stop()
}

// Printf makes a zk.Logger.
func (s *session) Printf(format string, args ...any) {
	if s.over.Err() == nil {
		s.options.Log.Debug("ZooKeeper client", "message", fmt.Sprintf(format, args...))
	}
}

// call gives a context to one of the library's calls. A call that is given up ends with the session
// at the latest.
func call[T any](ctx context.Context, s *session, do func(*zk.Conn) (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	var none T
	if !s.connected.Load() {
		return none, errDisconnected
	}
	done := make(chan result, 1)
	go func() {
		value, err := do(s.conn)
		done <- result{value, err}
	}()
	limit := time.NewTimer(s.options.SessionTimeout)
	defer limit.Stop()
	select {
	case r := <-done:
		return r.value, r.err
	case <-limit.C:
		s.hangUp() // Or the call might take effect after a later one.
		return none, errDisconnected
	case <-s.over.Done():
		return none, errDisconnected
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
