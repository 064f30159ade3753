package proxy

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"net"
	"net/http"
	"sync"
	"time"
)

// stallTimeout is how long a caller may take none of an answer, or send none of a body that it has begun.
const stallTimeout = 30 * time.Second

// streamWindow is how far a caller in HTTP/2 may send ahead of its owner's reading.
const streamWindow = 256 << 10

// HTTP2 returns the settings for a server of the proxy.
func (p *Proxy) HTTP2() *http.HTTP2Config {
	return &http.HTTP2Config{
		// At this limit a caller would wait in silence, so the proxy's own, which refuses, must come first.
		MaxConcurrentStreams: 2 * cmp.Or(p.config.MaxRequests, DefaultRequests),
		// Streams that their owners do not read must not use up the window that a channel's others share.
		MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: DefaultRequests * streamWindow,
		// A stream may be quiet for good, so only a ping shows that its caller is frozen or gone.
		SendPingTimeout: stallTimeout / 2, PingTimeout: stallTimeout / 2, WriteByteTimeout: stallTimeout,
	}
}

// A stall cuts short a read or a write that waits too long for the caller. A deadline set in advance would not do:
// in HTTP/2 it ends a stream even if nothing is waiting.
type stall struct {
	cut     func(deadline time.Time) error
	mu      sync.Mutex
	timer   *time.Timer
	waiting bool
	over    bool // whether the handler has returned, after which cut must not be called
}

func (s *stall) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting = true; s.timer != nil {
		s.timer.Reset(stallTimeout)
		return
	}
	s.timer = time.AfterFunc(stallTimeout, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.waiting && !s.over {
			_ = s.cut(time.Unix(1, 0)) // It fails only if the connection has ended.
		}
	})
}

// extend starts the time of a wait anew.
func (s *stall) extend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting {
		s.timer.Reset(stallTimeout)
	}
}

func (s *stall) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting {
		s.waiting = false
		s.timer.Stop()
	}
}

func (s *stall) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.over = true
}

// messages follows the framing of a gRPC stream, whose caller owes nothing between two messages.
type messages struct {
	prefix [5]byte // a flag and a length
	have   int     // of the prefix
	owed   int64   // of the message
}

func (m *messages) between() bool { return m.have == 0 && m.owed == 0 }

func (m *messages) pass(p []byte) {
	for len(p) > 0 {
		skipped := min(m.owed, int64(len(p)))
		n := copy(m.prefix[m.have:], p[skipped:])
		p, m.owed, m.have = p[int(skipped)+n:], m.owed-skipped, m.have+n
		if m.have == len(m.prefix) {
			m.have, m.owed = 0, int64(binary.BigEndian.Uint32(m.prefix[1:]))
		}
	}
}

// Hijack is for [http.ResponseController].
func (e *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(e.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	return upgradedCaller{conn}, buffered, nil
}

type upgradedCaller struct{ net.Conn }

func (c upgradedCaller) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c upgradedCaller) CloseWrite() error { return closeWrite(c.Conn) }
