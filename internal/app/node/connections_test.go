package node

import (
	"log/slog"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
)

func TestAPortClosesWithoutWaitingForACallerThatSaysNothing(t *testing.T) {
	listener, address, err := binding{host: "127.0.0.1", port: "0", advertisedHost: "127.0.0.1", advertisedPort: "0"}.listen(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	patient := Config{ServerOptions: []grpc.ServerOption{grpc.ConnectionTimeout(24 * time.Hour)}}
	p := newPort(newGRPCConnections(slog.New(slog.DiscardHandler)).bound(listener), address, patient)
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
