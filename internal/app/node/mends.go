package node

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// auditMends enters an operator's changes to objects in the master's audit trail. It comes after the gate, which says who
// the caller is. The trail never stops a change, so with no master the event is only in this server's log.
func auditMends(of *instance, log *slog.Logger) grpc.UnaryServerInterceptor {
	const patience = 2 * time.Second
	var reverts revertsNoted
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		reply, err := handler(ctx, request)
		mend, ok := request.(*wire.MendRequest)
		// A refusal has changed nothing. But the write of a caller who has left may still be on its way.
		if !ok || !audit.IsMend(audit.MendAction(mend)) || err != nil && !session.MayHaveWritten(err) && ctx.Err() == nil {
			return reply, err
		}
		response, _ := reply.(*wire.MendResponse)
		e, failure := audit.Of(info.FullMethod, mend), err
		if err != nil {
			failure = session.UnknownOutcome(err)
		}
		e.User, e.Outcome = audit.User(ctx), audit.Outcome(cmp.Or(failure, rpc.Error(response.GetError())))
		if mend.GetRevert() != nil && !reverts.first(e) {
			return reply, err
		}
		noting, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		if _, unnoted := session.CallMaster(noting, of.role.client.Session(), "note a change", wire.AdminClient.Note, e); unnoted != nil {
			log.Warn("audit", "user", e.GetUser(), "action", e.GetAction(), "subject", e.GetSubject(), "detail", e.GetDetail(), "outcome", e.GetOutcome())
		}
		return reply, err
	}
}
