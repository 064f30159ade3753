package api

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/app/budget"
)

// An await waits for room for a reply before it is read.
type await func(*budget.Claim, context.Context) error

var asPage, asOne await = (*budget.Claim).AwaitPage, (*budget.Claim).AwaitCrowd

// read makes a call that is safe to repeat, and whose reply may be large. The gateway's budget lets go of that
// once the API has it, when it has yet to be made into JSON and sent. So it is counted again until ctx ends,
// which a request's does when it has been answered.
func read[Request, Reply proto.Message](
	ctx context.Context, replies *budget.Budget, wait await, call func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) (none Reply, _ error) {
	claim := replies.Claim()
	if err := wait(claim, ctx); err != nil {
		return none, err
	}
	context.AfterFunc(ctx, claim.Release)
	return budget.Fit(ctx, claim, func() (Reply, error) { return call(ctx, request) })
}
