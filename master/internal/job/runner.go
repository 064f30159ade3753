package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxRunning = 512 // before requests are turned away
	maxEnded   = 1024
	pollWait   = 500 * time.Millisecond
)

// A Runner has the jobs of a term that are running, and the requested ones that have lately ended.
type Runner struct {
	workers *Workers
	state   *state.State
	log     *slog.Logger

	mu      sync.Mutex
	running map[string]*Job
	ended   *lru.LRU[string, *Job]
}

// NewRunner returns a runner with no jobs.
func NewRunner(workers *Workers, st *state.State, log *slog.Logger) *Runner {
	ended, _ := lru.NewLRU[string, *Job](maxEnded, nil) // It fails only for a size below one.
	return &Runner{workers: workers, state: st, log: log, running: map[string]*Job{}, ended: ended}
}

// Add registers a job, for [Runner.Start].
func (r *Runner) Add(id string, requested bool) *Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.addLocked(id, requested)
}

func (r *Runner) addLocked(id string, requested bool) *Job {
	j := &Job{ID: id, Requested: requested, log: r.log, ended: make(chan struct{}), status: &wire.Job{}}
	r.running[id] = j
	return j
}

// Start runs a job in the background.
func (r *Runner) Start(j *Job, work func(context.Context) error) {
	if !r.workers.Go(func(context.Context) { r.run(j, work) }) {
		r.end(j, r.workers.ctx.Err())
	}
}

// Run runs work of the master's own as a job, and waits for it.
func (r *Runner) Run(work func(context.Context) error) error {
	mark := r.state.Mark()
	j := r.Add(fmt.Sprintf("term%d-%d", mark.GetTerm(), mark.GetSequence()), false)
	r.run(j, work)
	return j.err
}

func (r *Runner) run(j *Job, work func(context.Context) error) {
	r.end(j, work(context.WithValue(r.workers.ctx, contextKey{}, j)))
}

func (r *Runner) end(j *Job, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j.Update(func(status *wire.Job) { status.Done, status.Waiting = true, "" })
	j.err = err
	delete(r.running, j.ID)
	if j.Requested && !errors.Is(err, region.ErrUnavailable) {
		r.ended.Add(j.ID, j)
	}
	close(j.ended)
}

// Poll starts a caller's job unless it has been started, and waits a little for it to end.
func (r *Runner) Poll(ctx context.Context, id string, work func(context.Context) error) (*wire.Job, error) {
	j, isNew, err := r.attach(id)
	if err != nil {
		return nil, err
	}
	if j.notePoll(); isNew {
		r.Start(j, func(ctx context.Context) error { return r.whileWanted(ctx, work) })
	}
	if err := wait.For(ctx, j.ended, pollWait); err != nil {
		return nil, err
	}
	select {
	case <-j.ended:
		return j.Status(), j.err
	default:
		status := j.Status()
		status.Done = false
		return status, nil
	}
}

// attach returns the job of a request, and whether it is new. A job that has ended for good keeps
// its answer, for a caller whose reply was lost.
func (r *Runner) attach(id string) (j *Job, isNew bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if j := r.running[id]; j != nil {
		return j, false, nil
	}
	if outcome, journalled := r.state.Outcomes.Get(id); journalled {
		j = &Job{ended: make(chan struct{}), status: outcome.GetJob(), err: rpc.Error(outcome.GetError())}
		close(j.ended)
		return j, false, nil
	}
	if j, ok := r.ended.Get(id); ok {
		return j, false, nil
	}
	if len(r.running) >= maxRunning {
		return nil, false, region.Errorf(region.ErrUnavailable, "the master is running its limit of %d jobs", maxRunning)
	}
	return r.addLocked(id, true), true, nil
}

// whileWanted runs a caller's work, and cancels it if the caller leaves, so that jobs that only wait
// do not pile up to the limit. A caller that comes back starts it again.
func (r *Runner) whileWanted(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r.workers.Go(func(context.Context) {
		for wait.Sleep(ctx, time.Second) == nil {
			if Of(ctx).callOffIfLeft() {
				cancel(errCalledOff)
			}
		}
	})
	err := work(ctx)
	return cmp.Or(context.Cause(ctx), err)
}

// Busy reports whether any job is running.
func (r *Runner) Busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.running) > 0
}

// Procedures lists the journalled jobs, oldest first.
func (r *Runner) Procedures() (infos []*wire.ProcedureInfo) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, j := range r.running {
		j.Update(func(status *wire.Job) {
			if info := proto.CloneOf(j.info); info != nil {
				info.Progress, info.Total, info.Waiting = status.GetProgress(), status.GetTotal(), status.GetWaiting()
				info.Stuck = j.stuck
				infos = append(infos, info)
			}
		})
	}
	slices.SortFunc(infos, func(a, b *wire.ProcedureInfo) int {
		return cmp.Or(cmp.Compare(a.GetStarted(), b.GetStarted()), cmp.Compare(a.GetId(), b.GetId()))
	})
	return infos
}
