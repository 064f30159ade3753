package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// errUnread says that an owner that could be dialled has provably read nothing of a request.
var errUnread = errors.New("the owner did not read the request")

// unreadTexts are how net/http says so, for it exports none of these errors. GetBody would not do in their place:
// with it the transport also repeats a stream that was reset with PROTOCOL_ERROR, which may have run.
var unreadTexts = []string{
	"; REFUSED_STREAM; received from peer" + notRepeated,
	"received Server's graceful shutdown GOAWAY" + notRepeated,
	"http2: client conn could not be established",
	"net/http: cannot rewind body after connection loss",
	"http: server closed idle connection",
}

const notRepeated = "] after Request.Body was written; define Request.GetBody to avoid this error"

// send gives a request to at most one connection.
func send(transport *http.Transport, r *http.Request, cancel context.CancelCauseFunc) (*http.Response, error) {
	var conn *ownerConn
	var offset int64
	ctx := httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		if conn != nil { // HTTP/2 found the first one full or closing, and would go on with a body that it has closed.
			cancel(errUnread)
		}
		if secure, ok := got.Conn.(*tls.Conn); ok {
			got.Conn = secure.NetConn()
		}
		if conn, _ = got.Conn.(*ownerConn); conn != nil {
			offset = conn.written.Load()
		}
	}})
	answer, err := transport.RoundTrip(r.WithContext(ctx))
	if err == nil {
		return answer, nil
	}
	said := slices.ContainsFunc(unreadTexts, func(text string) bool { return strings.HasSuffix(err.Error(), text) })
	if said || errors.Is(context.Cause(ctx), errUnread) || conn != nil && conn.endedBefore(offset) {
		err = unsent{errUnread}
	}
	return nil, err
}

func dialOwner(ctx context.Context, network, address string, secure *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	plain, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, unsent{err}
	}
	conn := &ownerConn{Conn: plain}
	if secure == nil {
		return conn, nil
	}
	if secure.ServerName == "" {
		secure = secure.Clone()
		secure.ServerName, _, _ = net.SplitHostPort(address) // It was good enough to dial.
	}
	secured := tls.Client(conn, secure)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, unsent{errors.Join(err, plain.Close())}
	}
	return secured, nil
}

// An ownerConn knows, once its owner has closed it, how much of what was written can have been read.
// An orderly close acknowledges all that had arrived by then, so the rest came too late. A reset proves nothing.
type ownerConn struct {
	net.Conn
	inUse        sync.RWMutex // shared by reads and writes, until their results are noted
	written      atomic.Int64
	ended, reset atomic.Bool

	mu      sync.Mutex
	closed  bool
	arrived int64 // at most; set on closing
}

func (c *ownerConn) Read(p []byte) (int, error) {
	c.inUse.RLock()
	defer c.inUse.RUnlock()
	n, err := c.Conn.Read(p)
	c.note(err)
	return n, err
}

func (c *ownerConn) Write(p []byte) (int, error) {
	c.inUse.RLock()
	defer c.inUse.RUnlock()
	n, err := c.Conn.Write(p)
	c.written.Add(int64(n))
	c.note(err)
	return n, err
}

// CloseWrite passes on the end of what a caller sends after an upgrade.
func (c *ownerConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(stream io.Writer) error {
	if half, ok := stream.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return http.ErrNotSupported
}

// note must see every error, since the system reports a reset only once, and as an orderly close from then on.
func (c *ownerConn) note(err error) {
	switch {
	case err == nil:
	case errors.Is(err, io.EOF):
		c.ended.Store(true)
	case isReset(err):
		c.reset.Store(true)
	}
}

func (c *ownerConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	_ = c.SetDeadline(time.Unix(1, 0)) // It ends reads and writes, and fails only if they have ended.
	c.inUse.Lock()
	defer c.inUse.Unlock()
	c.note(peek(c.Conn))
	if c.closed, c.arrived = true, c.written.Load(); c.ended.Load() && !c.reset.Load() {
		c.arrived -= unacknowledged(c.Conn)
	}
	return c.Conn.Close()
}

// endedBefore reports whether the owner ended the connection with nothing beyond offset to read.
func (c *ownerConn) endedBefore(offset int64) bool {
	if !c.ended.Load() && !c.reset.Load() {
		return false
	}
	_ = c.Close() // It is of no more use.
	return c.arrived <= offset
}
