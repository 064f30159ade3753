package node

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// DefaultSlowRequest is the default of [Config.SlowRequest].
const DefaultSlowRequest = time.Second

// logSlow logs up to five slow requests a second, of the kinds that do not wait on purpose.
func logSlow(log *slog.Logger, slow time.Duration) grpc.UnaryServerInterceptor {
	const perSecond = 5
	allowed := rate.NewLimiter(perSecond, perSecond)
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		switch request.(type) {
		case *wire.GetRequest, *wire.WriteRequest, *wire.ScanRequest, *wire.CallRequest, *wire.DeliverRequest, *wire.MendRequest,
			*wire.LookupRequest, *wire.RowRequest, *wire.WriteRowRequest, *wire.PageRequest:
		default:
			return handler(ctx, request)
		}
		began := time.Now()
		reply, err := handler(ctx, request)
		if took := time.Since(began); took >= slow && allowed.Allow() {
			message, _ := request.(proto.Message)
			call := audit.Of(info.FullMethod, message)
			log.Warn("slow request", "action", call.GetAction(), "table", call.GetSubject(), "detail", call.GetDetail(),
				"took", took.Round(time.Millisecond), "outcome", audit.Outcome(err))
		}
		return reply, err
	}
}
