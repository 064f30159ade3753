package node

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestTheAPIReachesItsOwnProcessWithoutASocket(t *testing.T) {
	var relayed, written atomic.Int32
	count := func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		_, networked := peer.FromContext(ctx)
		switch write, _ := request.(*wire.WriteRequest); {
		case networked:
		case info.FullMethod == wire.Gateway_WriteRow_FullMethodName:
			relayed.Add(1)
		case write.GetTarget().GetTable() == "t":
			written.Add(1)
		}
		return handler(ctx, request)
	}
	n, err := StartStandalone(t.Context(), Config{
		Listen: "127.0.0.1:0", API: "127.0.0.1:0", Data: t.TempDir(), Servers: 1,
		ServerOptions: []grpc.ServerOption{grpc.ChainUnaryInterceptor(count)},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Crash()
	if err := n.Client().Admin().CreateTable(t.Context(), "t", client.TableSpec{}); err != nil {
		t.Fatal(err)
	}
	const puts = 100
	for range puts {
		w, body := httptest.NewRecorder(), strings.NewReader(`{"columns": {"v": "1"}}`)
		n.api.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPut, "http://localhost/v1/row?table=t&key=k", body))
		if w.Code != http.StatusOK {
			t.Fatalf("%d %s", w.Code, w.Body)
		}
	}
	if relayed.Load() != puts || written.Load() < puts {
		t.Errorf("of %d puts, %d reached the gateway without a socket, and %d the owner", puts, relayed.Load(), written.Load())
	}
}
