package session

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// minJobPoll spaces the polls of a job, should the master answer them at once.
const minJobPoll = 20 * time.Millisecond

// RunJob repeats a call, whose request carries its id, until the job is done. report may be nil.
func (s *Session) RunJob(ctx context.Context, what string, poll Request[wire.Job], report func(*wire.Job)) (*wire.Job, error) {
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
		err := s.Retry(ctx, what, func(ctx context.Context) error { return s.finder.Master(ctx, attempt) })
		if e, ok := errors.AsType[interrupted](err); ok && taken {
			return nil, leftRunning(giveUp(ctx, what, time.Since(began), e.last), job)
		} else if err != nil {
			return nil, err
		} else if job.GetDone() {
			return job, nil
		}
		if report != nil {
			report(job)
		}
		if job.GetWaiting() == "" || job.GetProgress() != before {
			moved = time.Now()
		} else if s.timeout > 0 && time.Since(moved) >= s.timeout {
			stalled := region.Errorf(region.ErrUnknownOutcome, "%s: no progress for %v (waiting: %s); the master carries on with it", what, s.timeout, job.GetWaiting())
			return nil, interrupted{error: stalled, cause: context.DeadlineExceeded}
		}
		_ = wait.Sleep(ctx, minJobPoll-time.Since(asked)) // If ctx ends, the next call says so.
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
