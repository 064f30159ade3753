package reach_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/examples/presence/pb"
	"github.com/rootmeta/rootmeta/internal/app/proxy"
	"github.com/rootmeta/rootmeta/regionserver/grpckit"
)

func TestOneChannelCarriesManyStreamsToAnOwnerThatLimitsThem(t *testing.T) {
	const streams = 300
	var served atomic.Int64
	f := startFleet(t, func(_ *member, listener net.Listener) func() {
		server := grpc.NewServer(grpc.MaxConcurrentStreams(8), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			served.Add(1)
			if stream.RecvMsg(&pb.Visit{}) == nil && stream.SendMsg(&pb.Members{}) == nil {
				<-stream.Context().Done()
			}
			return nil
		}))
		go func() { _ = server.Serve(listener) }()
		return server.Stop
	})
	rooms := pb.NewPresenceClient(plain(t, f.proxy(proxy.Config{KeyHeader: grpckit.KeyHeader})))
	ctx, cancel := context.WithTimeout(grpckit.WithKey(t.Context(), "porch"), time.Minute)
	defer cancel()
	var callers sync.WaitGroup
	for range streams {
		callers.Go(func() {
			stream, err := rooms.Watch(ctx, &pb.Visit{})
			if err == nil {
				_, err = stream.Recv()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	if callers.Wait(); served.Load() != streams {
		t.Errorf("%d streams were served", served.Load())
	}
}

func TestASilentStreamEndsOnceItsKeyHasMoved(t *testing.T) {
	f := startFleet(t, serveHTTP(func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		if r.Header.Get("Upgrade") == "" {
			_ = control.Flush()
		} else if conn, _, err := control.Hijack(); err == nil {
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: chat\r\n\r\n")
		}
		<-t.Context().Done()
	}))
	url := "http://" + f.proxy(proxy.Config{KeyParam: "key"}) + "/?key=porch"
	kinds := map[string]http.Header{
		"events":     {},
		"an upgrade": {"Connection": {"Upgrade"}, "Upgrade": {"chat"}},
		"gRPC":       {"Content-Type": {"application/grpc"}},
	}
	ended := make(chan string, len(kinds))
	for name, header := range kinds {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, nil)
		must(t, err)
		transport := &http.Transport{Protocols: &http.Protocols{}}
		defer transport.CloseIdleConnections()
		if r.Header = header; name == "gRPC" { // The caller's side stays open.
			transport.Protocols.SetUnencryptedHTTP2(true)
			r.Body, _ = io.Pipe()
		}
		answer, err := transport.RoundTrip(r) //nolint:bodyclose // The deferred call closes it.
		must(t, err)
		defer answer.Body.Close()
		go func() {
			if _, err := io.ReadAll(answer.Body); err == nil && name != "an upgrade" {
				t.Errorf("%s: %s, which ends as if it were whole", name, answer.Status)
			}
			ended <- name
		}()
	}
	f.moveAway("porch")
	for len(kinds) > 0 {
		select {
		case name := <-ended:
			delete(kinds, name)
		case <-time.After(30 * time.Second):
			t.Fatalf("still open: %v", kinds)
		}
	}
}
