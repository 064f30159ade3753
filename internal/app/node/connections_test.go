package node

import (
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/rpc/local"
)

func TestAPortClosesWithoutWaitingForACallerThatSaysNothing(t *testing.T) {
	listener, address, err := binding{host: "127.0.0.1", port: "0", advertisedHost: "127.0.0.1", advertisedPort: "0"}.listen(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	patient := []grpc.ServerOption{grpc.ConnectionTimeout(24 * time.Hour)}
	p := newPort(admit.GRPCConnections(admit.Limits{}, slog.New(slog.DiscardHandler), false).Bound(listener), address, &local.Servers{}, nil, patient)
	p.serve(func(err error) { t.Error(err) })
	silent, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	if _, err := silent.Read(make([]byte, 1)); err != nil { // The server speaks first.
		t.Fatal(err)
	}
	p.close(t.Context())
}

func TestCallersWithNoTokenGiveWayToThoseWhoHaveOne(t *testing.T) {
	const room = 24
	n, err := StartStandalone(t.Context(), Config{
		Listen: "127.0.0.1:0", Data: t.TempDir(), Servers: 1, Credentials: rpc.Credentials{Token: "the secret of this test"}, Limits: admit.Limits{Connections: room},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Crash()
	for range 2 * room { // Each shakes hands, so that no timeout of gRPC's ends it.
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", n.Address())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00")
	}
	c, err := client.Dial(t.Context(), n.Address(), client.WithToken("the secret of this test"))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if err := c.Admin().CreateTable(t.Context(), "t", client.TableSpec{}); err != nil {
		t.Error(err)
	}
}
