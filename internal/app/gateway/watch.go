package gateway

import (
	"context"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// NewWatchRelay returns the WatchRelay service. As with the other calls that are passed on, the owner judges the token.
func NewWatchRelay(c *client.Client) wire.WatchRelayServer { return watchRelay{client: c} }

type watchRelay struct {
	wire.UnimplementedWatchRelayServer
	client *client.Client
}

func (r watchRelay) Poll(ctx context.Context, request *wire.WatchRequest) (*wire.WatchResponse, error) {
	key := string(request.GetTarget().GetKey())
	if err := method.CheckWatch(key, request); err != nil {
		return nil, err
	}
	return r.client.Session().Table(request.GetTarget().GetTable()).Poll(ctx, key, request)
}
