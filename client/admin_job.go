package client

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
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

func newJobID() string { return rand.Text() }

// runJob is pollJob for a method of the Admin service.
func runJob[Request any](ctx context.Context, a *Admin, what string, method adminMethod[Request, wire.Job], request *Request) (*wire.Job, error) {
	return a.pollJob(ctx, what, func(ctx context.Context, master grpc.ClientConnInterface) (*wire.Job, error) {
		return method(wire.NewAdminClient(master), ctx, request)
	})
}

// pollJob repeats a call, whose request carries its id, until the job is done.
func (a *Admin) pollJob(ctx context.Context, what string, poll func(context.Context, grpc.ClientConnInterface) (*wire.Job, error)) (*wire.Job, error) {
	var job *wire.Job // as last reported
	var taken bool    // A master has the job, or may have.
	attempt := func(ctx context.Context, master grpc.ClientConnInterface) error {
		reply, err := poll(ctx, master)
		if err == nil {
			job = reply
		}
		taken = taken || err == nil || errors.Is(err, region.ErrUnknownOutcome)
		return err
	}
	began := time.Now()
	for moved := began; ; {
		asked, before := time.Now(), job.GetProgress()
		err := a.c.retry(ctx, what, func(ctx context.Context) error { return a.c.finder.Master(ctx, attempt) })
		if e, ok := errors.AsType[interrupted](err); ok && taken {
			return nil, leftRunning(giveUp(ctx, what, time.Since(began), e.last), job)
		} else if err != nil {
			return nil, err
		} else if job.GetDone() {
			return job, nil
		}
		if a.progress != nil {
			a.progress(Progress{Done: job.GetProgress(), Total: job.GetTotal(), Waiting: job.GetWaiting()})
		}
		if job.GetWaiting() == "" || job.GetProgress() != before {
			moved = time.Now()
		} else if a.c.timeout > 0 && time.Since(moved) >= a.c.timeout {
			stalled := region.Errorf(region.ErrUnknownOutcome, "%s: no progress for %v (waiting: %s); the master carries on with it", what, a.c.timeout, job.GetWaiting())
			return nil, interrupted{error: stalled, cause: context.DeadlineExceeded}
		}
		_ = wait.Sleep(ctx, leastJobPoll-time.Since(asked)) // If ctx ends, the next call says so.
	}
}

// leftRunning is what e becomes for a job that a master may have taken up.
func leftRunning(e interrupted, job *wire.Job) error {
	message := e.Error()
	if waiting := job.GetWaiting(); waiting != "" {
		message += " (waiting: " + waiting + ")"
	}
	e.error = region.Errorf(region.ErrUnknownOutcome, "%s; it may still be carried out", message)
	return e
}
