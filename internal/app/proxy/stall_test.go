package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"
)

func TestOnlyACallerThatStallsIsCutOff(t *testing.T) {
	for name, c := range map[string]struct {
		path, kind, sent string
		cut              bool
	}{
		"stops reading":         {"/flood", "", "", true},
		"stops sending":         {"/", "text/plain", "x", true},
		"stops in a message":    {"/", "application/grpc", "\x00\x00\x00\x00\x02x", true},
		"rests after a message": {"/", "application/grpc", "\x00\x00\x00\x00\x01x\x00\x00\x00\x00\x00", false},
		"waits for an event":    {"/quiet", "", "", false},
	} {
		for version, http2 := range map[string]bool{"HTTP/1": false, "HTTP/2": true} {
			t.Run(name+" in "+version, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					protocols, listener, ended := &http.Protocols{}, bufconn.Listen(1<<16), make(chan struct{})
					protocols.SetHTTP1(!http2)
					protocols.SetUnencryptedHTTP2(http2)
					server := &http.Server{ReadHeaderTimeout: time.Minute, Protocols: protocols, HTTP2: new(Proxy).HTTP2()}
					server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						defer close(ended)
						caller, r := newExchange(w, r)
						defer caller.finish()
						_, err := io.Copy(io.Discard, r.Body)
						for r.URL.Path == "/flood" && err == nil {
							_, err = caller.Write(make([]byte, bufferBytes))
						}
						if r.URL.Path == "/quiet" && caller.FlushError() == nil {
							<-r.Context().Done()
						}
					})
					go func() { _ = server.Serve(listener) }()
					defer server.Close()
					r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://proxy"+c.path, nil)
					must(t, err)
					rest, more := io.Pipe()
					defer more.Close()
					if r.Header.Set("Content-Type", c.kind); c.sent != "" {
						r.Body = io.NopCloser(io.MultiReader(strings.NewReader(c.sent), rest))
					}
					transport := &http.Transport{Protocols: protocols, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
						return listener.DialContext(ctx)
					}}
					go func() {
						if answer, err := transport.RoundTrip(r); err == nil {
							<-t.Context().Done()
							_ = answer.Body.Close()
						}
					}()
					began := time.Now()
					select {
					case <-ended:
						if took := time.Since(began); !c.cut || took != stallTimeout {
							t.Errorf("cut off after %v", took)
						}
					case <-time.After(10 * stallTimeout):
						if c.cut {
							t.Error("it still has its place")
						}
					}
				})
			})
		}
	}
}

func TestStreamsThatAreNotReadHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		protocols, listener := &http.Protocols{}, bufconn.Listen(1<<16)
		protocols.SetUnencryptedHTTP2(true)
		server := &http.Server{ReadHeaderTimeout: time.Minute, Protocols: protocols, HTTP2: new(Proxy).HTTP2()}
		server.Handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/unread" {
				<-r.Context().Done()
			}
			_, _ = io.Copy(io.Discard, r.Body)
		})
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		transport := &http.Transport{Protocols: protocols, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return listener.DialContext(ctx)
		}}
		c, large := &http.Client{Transport: transport, Timeout: time.Minute}, strings.Repeat("x", 1<<20)
		for range 20 {
			go func() {
				if answer, err := c.Post("http://proxy/unread", "", strings.NewReader(large)); err == nil {
					_ = answer.Body.Close()
				}
			}()
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		must(t, sendPost(ctx, transport, "http://proxy/"))
	})
}
