package master

import (
	"context"
	"net"
	"strings"
	"sync"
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
		m, err := New(config, store.NewMemory(), session)
		if err != nil {
			t.Fatal(err)
		}
		var running sync.WaitGroup
		defer running.Wait()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		running.Go(func() { _ = m.Run(ctx) })
		synctest.Wait()

		reply, err := service{master: m}.Health(ctx, &wire.HealthRequest{})
		if problems := reply.GetProblems(); err != nil || len(problems) != 1 || !strings.Contains(problems[0], "with no --group") {
			t.Errorf("got %q, %v", problems, err)
		}
	})
}
