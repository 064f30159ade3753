package master

import (
	"context"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestHealthAsksForAServerOfTheSystemTables(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := coord.NewEmbedded().Session()
		defer session.Close()
		offline := grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return nil, net.ErrClosed })
		config := Config{Address: "master:1", SessionTimeout: 2 * time.Second, DialOptions: []grpc.DialOption{offline}}
		m, stop := runMaster(t, config, store.NewMemory(), session)
		defer stop()

		reply, err := service{master: m}.Health(t.Context(), &wire.HealthRequest{})
		if problems := reply.GetProblems(); err != nil || len(problems) != 1 || !strings.Contains(problems[0], "with no --group") {
			t.Errorf("got %q, %v", problems, err)
		}
	})
}
