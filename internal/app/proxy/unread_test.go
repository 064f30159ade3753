package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/net/http2"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestOnlyWhatCameAfterAnOrderlyCloseCountsAsUnread(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux is asked what was acknowledged")
	}
	for _, name := range []string{"closed before", "read and closed", "read and reset"} {
		t.Run(name, func(t *testing.T) {
			listener := listen(t)
			dialled, err := dialOwner(t.Context(), "tcp", listener.Addr().String(), nil)
			must(t, err)
			owner, err := listener.Accept()
			must(t, err)
			conn, early := dialled.(*ownerConn), name == "closed before"
			if early {
				must(t, owner.Close())
			}
			_, err = io.WriteString(conn, "POST")
			if must(t, err); !early {
				_, err = io.ReadFull(owner, make([]byte, 4))
				if must(t, err); name == "read and reset" {
					must(t, owner.(*net.TCPConn).SetLinger(0))
				}
				must(t, owner.Close())
			}
			for range 2 { // The second read takes a reset for an orderly close.
				_, _ = conn.Read(make([]byte, 1))
			}
			if conn.endedBefore(0) != early {
				t.Errorf("unread: %v", !early)
			}
		})
	}
}

func sendPost(ctx context.Context, transport *http.Transport, url string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, url, io.MultiReader(strings.NewReader("x")))
	if err != nil {
		return err
	}
	answer, err := send(transport, r, cancel)
	if err != nil {
		return err
	}
	return answer.Body.Close()
}

func TestARequestThatMeetsTheClosingOfItsConnectionIsUnread(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux is asked what was acknowledged")
	}
	owner := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) }))
	defer owner.Close()
	transport := &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		return dialOwner(ctx, network, address, nil)
	}}
	must(t, sendPost(t.Context(), transport, owner.URL))
	closing := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteHeaders: owner.CloseClientConnections})
	if err := sendPost(closing, transport, owner.URL); !errors.Is(err, errUnread) {
		t.Error(err)
	}
}

func TestOnlyAStreamThatTheOwnerDisownsCountsAsUnread(t *testing.T) {
	for name, c := range map[string]struct {
		answer func(*http2.Framer) error
		unread bool
	}{
		"refused":        {func(f *http2.Framer) error { return f.WriteRSTStream(1, http2.ErrCodeRefusedStream) }, true},
		"going away":     {func(f *http2.Framer) error { return f.WriteGoAway(0, http2.ErrCodeNo, nil) }, true},
		"protocol error": {func(f *http2.Framer) error { return f.WriteRSTStream(1, http2.ErrCodeProtocol) }, false},
		"gone with it":   {func(f *http2.Framer) error { return errors.Join(f.WriteGoAway(1, http2.ErrCodeNo, nil), io.EOF) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			listener, ended := listen(t), make(chan error, 1)
			transport := &http.Transport{Protocols: &http.Protocols{}, DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				return dialOwner(ctx, network, address, nil)
			}}
			transport.Protocols.SetUnencryptedHTTP2(true)
			go func() { ended <- sendPost(t.Context(), transport, "http://"+listener.Addr().String()) }()
			owner, err := listener.Accept()
			must(t, err)
			defer owner.Close()
			_, err = io.ReadFull(owner, make([]byte, len(http2.ClientPreface)))
			must(t, err)
			framer := http2.NewFramer(owner, owner)
			must(t, framer.WriteSettings())
			for kind := http2.FrameSettings; kind != http2.FrameData; {
				frame, err := framer.ReadFrame()
				must(t, err)
				kind = frame.Header().Type
			}
			if c.answer(framer) != nil {
				must(t, owner.Close())
			}
			if err := <-ended; err == nil || errors.Is(err, errUnread) != c.unread {
				t.Error(err)
			}
		})
	}
}

func TestAnOwnerIsCalledOverTLSInEitherProtocol(t *testing.T) {
	for _, protocol := range []string{"http/1.1", "h2"} {
		owner := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if (r.ProtoMajor == 2) != (protocol == "h2") {
				t.Errorf("%s in place of %s", r.Proto, protocol)
			}
		}))
		owner.EnableHTTP2 = protocol == "h2"
		owner.StartTLS()
		secure := owner.Client().Transport.(*http.Transport).TLSClientConfig
		secure.NextProtos = []string{protocol}
		transport := &http.Transport{ForceAttemptHTTP2: true, DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return dialOwner(ctx, network, address, secure)
		}}
		must(t, sendPost(t.Context(), transport, owner.URL))
		owner.Close()
	}
}
