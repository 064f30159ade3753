package access

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestAnOverloadedServerRefusesUsersAndStillObeysTheMaster(t *testing.T) {
	const most = 2
	held := make(chan struct{}, 2*most)
	// It stands for a slow handler, for the calls that ask for one.
	hold := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if len(metadata.ValueFromIncomingContext(ctx, "hold")) == 0 {
			return handler(ctx, request)
		}
		held <- struct{}{}
		<-ctx.Done()
		return nil, ctx.Err()
	}
	c := start(t, func(config *node.Config) {
		config.Limits.Requests, config.Limits.Watchers = most, most
		config.ServerOptions = []grpc.ServerOption{grpc.ChainUnaryInterceptor(hold)}
	})
	c.table("t")
	u, token := c.user("billing", "read t")
	r, err := u.Table("t").Locate(c.ctx, "a")
	must(t, err)

	conn := c.conn(c.regionServer(), secret)
	calls := map[string]func(context.Context, grpc.ClientConnInterface) error{
		"2 requests": func(ctx context.Context, conn grpc.ClientConnInterface) error {
			return errOf(wire.NewRowsClient(conn).Get(ctx, &wire.GetRequest{}))
		},
		"2 watchers": func(ctx context.Context, conn grpc.ClientConnInterface) error {
			return errOf(wire.NewIndexClient(conn).Changes(ctx, &wire.ChangesRequest{}))
		},
	}
	var holders sync.WaitGroup
	defer holders.Wait()
	holding, release := context.WithCancel(metadata.AppendToOutgoingContext(c.ctx, "hold", "yes"))
	defer release()
	for limit, call := range calls {
		for range most {
			holders.Go(func() {
				for errors.Is(call(holding, conn), region.ErrUnavailable) && holding.Err() == nil { // The master had the place.
				}
			})
			select {
			case <-held:
			case <-time.After(20 * time.Second):
				t.Fatalf("there is no room for %s", limit)
			}
		}
		posing := metadata.AppendToOutgoingContext(c.ctx, "rootmeta-node", "1")
		for _, err := range []error{call(c.ctx, conn), call(posing, c.conn(c.regionServer(), token))} {
			if !errors.Is(err, region.ErrUnavailable) || !strings.Contains(err.Error(), "limit of "+limit) {
				t.Errorf("past %s: %v", limit, err)
			}
		}
	}

	must(t, errOf(wire.NewGatewayClient(conn).Lease(c.ctx, &wire.Incarnation{Server: r.Server, StartCode: r.StartCode})))
	must(t, errOf(c.operator.Admin().Split(c.ctx, "t", "c")))
	release()
	must(t, errOf(u.Table("t").Get(c.ctx, "a")))
}
