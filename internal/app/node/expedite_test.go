package node

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestAFloodOfWaitingClientsIsOneShortCallToTheMaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := coord.NewEmbedded().Session()
		if _, _, err := session.Campaign(t.Context(), "m:1"); err != nil {
			t.Fatal(err)
		}
		sent := make(chan []uint64)
		pool := rpc.NewPool(rpc.Credentials{}, grpc.WithUnaryInterceptor(
			func(_ context.Context, _ string, request, _ any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
				sent <- request.(*wire.Routes).GetEpochs()
				return nil
			}))
		defer pool.Close()
		e := newExpediter(session, pool, slog.New(slog.DiscardHandler))
		for i := range uint64(10 * maxExpedited) {
			e.add(region.Route{Epoch: i % 3})
		}
		go e.run(t.Context())
		if got := <-sent; !slices.Equal(got, []uint64{0, 1, 2}) {
			t.Errorf("sent the epochs %v, want each once", got)
		}
	})
}
