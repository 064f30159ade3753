package client

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// leastJobPoll spaces the polls of a job, should the master answer them at once.
const leastJobPoll = 20 * time.Millisecond

// Progress is how far a job has come.
type Progress struct {
	// Done and Total count regions. Total is 0 if it is not known.
	Done, Total uint64
	// Waiting says what holds the job up, if anything does.
	Waiting string
}

type adminMethod[Request, Reply any] func(wire.AdminClient, context.Context, *Request, ...grpc.CallOption) (*Reply, error)

type gatewayMethod[Request, Reply any] func(wire.GatewayClient, context.Context, *Request, ...grpc.CallOption) (*Reply, error)

func newJobID() string { return rand.Text() }

// runJob repeats a request, which carries its id, until the job is done.
func runJob[Request any](ctx context.Context, a *Admin, what string, method adminMethod[Request, wire.Job], request *Request) (*wire.Job, error) {
	var taken bool // A master has the job, or may have.
	poll := func(admin wire.AdminClient, ctx context.Context, request *Request, _ ...grpc.CallOption) (*wire.Job, error) {
		job, err := method(admin, ctx, request)
		taken = taken || err == nil || errors.Is(err, region.ErrUnknownOutcome)
		return job, err
	}
	var done uint64
	for moved := time.Now(); ; {
		asked := time.Now()
		job, err := callMaster(ctx, a.c, what, poll, request)
		if e, ok := errors.AsType[interrupted](err); ok && taken {
			return nil, interrupted{region.Errorf(region.ErrUnknownOutcome, "%v; it may still be carried out", err), e.cause}
		}
		if err != nil || job.GetDone() {
			return job, err
		}
		if a.progress != nil {
			a.progress(Progress{Done: job.GetProgress(), Total: job.GetTotal(), Waiting: job.GetWaiting()})
		}
		if job.GetWaiting() == "" || job.GetProgress() != done {
			moved, done = time.Now(), job.GetProgress()
		} else if a.c.timeout > 0 && time.Since(moved) >= a.c.timeout {
			stalled := region.Errorf(region.ErrUnknownOutcome, "%s: no progress for %v (waiting: %s); the master carries on with it", what, a.c.timeout, job.GetWaiting())
			return nil, interrupted{stalled, context.DeadlineExceeded}
		}
		_ = wait.Sleep(ctx, leastJobPoll-time.Since(asked)) // If ctx ends, the next call says so.
	}
}

// callMaster makes a call that is safe to repeat, of whichever master answers.
func callMaster[Request, Reply any](ctx context.Context, c *Client, what string, method adminMethod[Request, Reply], request *Request) (reply *Reply, err error) {
	err = c.retry(ctx, what, func(ctx context.Context) error {
		return c.finder.Master(ctx, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			reply, err = method(wire.NewAdminClient(conn), ctx, request)
			return err
		})
	})
	return reply, err
}

// readGateway reads from whichever node answers.
func readGateway[Request, Reply any](ctx context.Context, c *Client, what string, method gatewayMethod[Request, Reply], request *Request) (reply *Reply, err error) {
	err = c.retry(ctx, what, func(ctx context.Context) error {
		return c.finder.Node(ctx, func(ctx context.Context, conn grpc.ClientConnInterface) (err error) {
			reply, err = method(wire.NewGatewayClient(conn), ctx, request)
			return err
		})
	})
	return reply, err
}
