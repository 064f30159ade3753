package session

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// Query asks the owner of the first key, once, to make a read-only call of each object. It returns the responses of
// the first few, which may be none. The others are for [Table.Call], which retries, and has an error for each.
//
// Those calls must say so if the request went unanswered, since one of the objects may have ended the server's process.
func (t *Table) Query(ctx context.Context, keys [][]byte, call *wire.CallRequest) (_ []*wire.CallResponse, unanswered bool) {
	var reply *wire.QueryResponse
	asked := false
	send := func(ctx context.Context, owner wire.ObjectsClient, target *wire.Target, _ bool) (err error) {
		if asked { // The failure has served to correct the route.
			return nil
		}
		reply, err = owner.Query(ctx, &wire.QueryRequest{Target: target, Method: call.GetMethod(), Argument: call.GetArgument(), Keys: keys})
		asked, unanswered = true, MayHaveWritten(err)
		return err
	}
	_ = t.toObject(ctx, "query objects of ", string(keys[0]), false, send) // Each call meets the error again, if it lasts.
	responses := reply.GetResponses()
	return responses[:min(len(responses), len(keys))], unanswered
}
