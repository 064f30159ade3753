package master

import (
	"cmp"
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	mostRequestIDBytes = 64
	jobPollWait        = 500 * time.Millisecond
)

// request starts a caller's job unless it has been started, and waits a little for it to end.
func (m *Master) request(ctx context.Context, id string, work func(context.Context, *reign) error) (*wire.Job, error) {
	if id == "" || len(id) > mostRequestIDBytes {
		return nil, region.Errorf(region.ErrInvalid, "a request id is 1 to %d bytes, not %d", mostRequestIDBytes, len(id))
	}
	return m.pollJob(ctx, "request-"+id, work)
}

// pollJob is request for any job's id. Each kind of caller has its own prefix, so that none can
// take, or read the outcome of, another kind's job.
func (m *Master) pollJob(ctx context.Context, id string, work func(context.Context, *reign) error) (*wire.Job, error) {
	r, err := m.current()
	if err != nil {
		return nil, err
	}
	j, isNew, err := r.jobs.attach(id, r.state)
	if err != nil {
		return nil, err
	}
	if j.notePoll(); isNew {
		r.launch(j, func(ctx context.Context) error { return r.whileWanted(ctx, work) })
	}
	if err := wait.For(ctx, j.ended, jobPollWait); err != nil {
		return nil, err
	}
	select {
	case <-j.ended:
		if j.err != nil && r.ctx.Err() != nil {
			return nil, m.notLeading()
		}
		return j.report(), j.err
	default:
		status := j.report()
		status.Done = false
		return status, nil
	}
}

// whileWanted runs a caller's work, and cancels it if the caller leaves, so that jobs that only wait
// do not pile up to the limit. A caller that comes back starts it again.
func (r *reign) whileWanted(ctx context.Context, work func(context.Context, *reign) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r.spawn(func() {
		for wait.Sleep(ctx, sweepEvery) == nil {
			if jobOf(ctx).callOffIfLeft() {
				cancel(errCalledOff)
			}
		}
	})
	err := work(ctx, r)
	return cmp.Or(context.Cause(ctx), err)
}
