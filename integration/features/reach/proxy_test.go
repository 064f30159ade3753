package reach_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/examples/presence/pb"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/proxy"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver/grpckit"
)

func (f *fleet) proxy(settings proxy.Config, options ...client.Option) string {
	c, err := client.Dial(f.t.Context(), f.Address(), options...)
	must(f.t, err)
	settings.Client, settings.Table = c, table
	ready, ended := make(chan string), make(chan error)
	go func() {
		ended <- node.RunProxy(f.t.Context(), node.Config{Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}, settings, func(address string) { ready <- address })
	}()
	f.t.Cleanup(func() { must(f.t, errors.Join(<-ended, c.Close())) })
	return <-ready
}

// overHTTP echoes a body, and counts the requests that it has served. At /crash it hangs up after serving one.
func overHTTP(served *atomic.Int64) func(*member, net.Listener) func() {
	return func(m *member, listener net.Listener) func() {
		server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if err := m.Serve(r.Context(), table, r.URL.Query().Get("key"), func(context.Context, region.Route) error { return nil }); err != nil {
				http.Error(w, err.Error(), region.HTTPStatus(err))
				return
			}
			if served.Add(1); r.URL.Path == "/crash" {
				panic(http.ErrAbortHandler)
			}
			_, _ = w.Write(body)
		})}
		server.SetKeepAlivesEnabled(false) // Or a request could race with the end of a killed server's idle connection.
		go func() { _ = server.Serve(listener) }()
		return func() { _ = server.Close() }
	}
}

func post(t *testing.T, c *http.Client, url string, body io.Reader) (int, string) {
	t.Helper()
	answer, err := c.Post(url, "text/plain", body)
	must(t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	must(t, err)
	return answer.StatusCode, string(text)
}

func TestTheProxyPassesEachRequestOnce(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP/1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			var served atomic.Int64
			f := startFleet(t, overHTTP(&served))
			transport := &http.Transport{Protocols: &http.Protocols{}}
			transport.Protocols.SetHTTP1(!http2)
			transport.Protocols.SetUnencryptedHTTP2(http2)
			c, base, sent := &http.Client{Transport: transport}, "http://"+f.proxy(proxy.Config{KeyParam: "key"}), int64(0)
			defer transport.CloseIdleConnections()
			text := strings.Repeat("0123456789", 5000)
			f.upheaval("porch", func() {
				var body io.Reader = strings.NewReader(text)
				if sent++; sent%2 == 0 {
					body = io.MultiReader(body) // of unknown length
				}
				if code, echo := post(t, c, base+"/?key=porch", body); code != http.StatusOK || echo != text || served.Load() != sent {
					t.Fatalf("%d %.80q, with %d of %d served", code, echo, served.Load(), sent)
				}
			})
			if code, _ := post(t, c, base+"/crash?key=porch", nil); code != http.StatusGatewayTimeout || served.Load() != sent+1 {
				t.Errorf("a request with no answer: %d, and served %d times", code, served.Load()-sent)
			}
			if code, why := post(t, c, base+"/", nil); code != http.StatusBadRequest || !strings.Contains(why, "parameter key") {
				t.Errorf("no key: %d %s", code, why)
			}
			large := strings.Repeat(text, 50)
			post(t, c, base+"/?key=porch", nil)
			f.moveAway("porch")
			for _, want := range []int{http.StatusServiceUnavailable, http.StatusOK} {
				if code, echo := post(t, c, base+"/?key=porch", strings.NewReader(large)); code != want || code == http.StatusOK && echo != large {
					t.Errorf("a body that is too large to hold: %d %.80q", code, echo)
				}
			}
		})
	}
}

func TestTheProxyPassesCallsAndStreamsOfGRPC(t *testing.T) {
	f := startFleet(t, overGRPC)
	conn := plain(t, f.proxy(proxy.Config{KeyHeader: grpckit.KeyHeader}))
	rooms, ctx := pb.NewPresenceClient(conn), grpckit.WithKey(t.Context(), "porch\xff")
	if _, err := rooms.Announce(t.Context(), &pb.Visit{}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("no key: %v", err)
	}
	f.upheaval("porch\xff", func() {
		owner := f.owner("porch\xff").name
		// The caller's side stays open, as in a stream that goes both ways.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, pb.Presence_Watch_FullMethodName)
		must(t, err)
		must(t, stream.SendMsg(&pb.Visit{}))
		time.AfterFunc(50*time.Millisecond, func() { _ = stream.CloseSend() })
		streamed := &pb.Members{}
		must(t, stream.RecvMsg(streamed))
		members, err := rooms.Announce(ctx, &pb.Visit{})
		if must(t, err); members.GetNames()[0] != owner || streamed.GetNames()[0] != owner {
			t.Errorf("%v and %v answered for %s", members, streamed, owner)
		}
	})
	if _, err := rooms.Announce(ctx, &pb.Visit{Member: "own status"}); status.Code(err) != codes.OutOfRange {
		t.Errorf("an owner's own error: %v", err)
	}
}

func TestTheProxyDoesNotRepeatAGetWhoseConnectionBreaks(t *testing.T) {
	var crashes atomic.Int64
	f := startFleet(t, func(_ *member, listener net.Listener) func() {
		server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/crash" {
				crashes.Add(1)
				panic(http.ErrAbortHandler)
			}
		})}
		go func() { _ = server.Serve(listener) }()
		return func() { _ = server.Close() }
	})
	base, c := "http://"+f.proxy(proxy.Config{KeyParam: "key"}), &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for i, path := range []string{"/", "/crash"} { // The first leaves a connection to the owner for the second.
		answer, err := c.Get(base + path + "?key=k")
		must(t, err)
		if must(t, answer.Body.Close()); answer.StatusCode != []int{http.StatusOK, http.StatusGatewayTimeout}[i] || crashes.Load() != int64(i) {
			t.Errorf("%s: %s, after %d crashes", path, answer.Status, crashes.Load())
		}
	}
}

func TestTheProxysErrorsNameNoKeyOfAnotherCaller(t *testing.T) {
	var asked atomic.Bool
	f := startFleet(t, func(_ *member, listener net.Listener) func() {
		server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			asked.Store(true)
			http.Error(w, "cannot serve rooms,kim@example.com,1", http.StatusMisdirectedRequest)
		})}
		go func() { _ = server.Serve(listener) }()
		return func() { _ = server.Close() }
	})
	base := "http://" + f.proxy(proxy.Config{KeyParam: "key"}, client.WithTimeout(300*time.Millisecond))
	c := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	harness.Eventually(t, "an owner's refusal", func() bool {
		code, why := post(t, c, base+"/?key=lee", nil)
		if strings.Contains(why, "kim") {
			t.Fatalf("%d %s", code, why)
		}
		return asked.Load() && code == http.StatusServiceUnavailable
	})
}
