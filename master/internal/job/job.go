// Package job runs the work of one term, and lets callers watch it. Nothing that it starts outlives the term.
package job

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

// A job that nobody has polled for callerGoneAfter is called off, unless it has changed something.
const callerGoneAfter = time.Minute

// A Job is work that runs in this term, and that others can watch. It becomes a procedure if it
// journals one; until then it is lost with the master, and the caller's next poll starts it again.
type Job struct {
	ID        string
	Requested bool // by a caller, not by the master itself

	ended chan struct{}
	err   error // set before ended closes

	mu     sync.Mutex
	status *wire.Job
	info   *wire.ProcedureInfo // nil unless it is a procedure
	polled time.Time
	stuck  bool
	log    *slog.Logger
	// At most one of these is ever set.
	journalled, calledOff bool
}

type contextKey struct{}

// Of returns the job that ctx belongs to, or nil.
func Of(ctx context.Context) *Job {
	j, _ := ctx.Value(contextKey{}).(*Job)
	return j
}

// WaitingFor tells whoever watches the job of ctx, if it has one, what holds it up.
func WaitingFor(ctx context.Context, what string) {
	if j := Of(ctx); j != nil {
		j.Update(func(status *wire.Job) { status.Waiting = wording.Printable(what) })
	}
}

var errCalledOff = region.Errorf(region.ErrUnavailable, "the request was called off, as its caller was silent for %v", callerGoneAfter)

// Bind commits the job to finishing, before it journals a procedure.
func (j *Job) Bind() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.calledOff {
		return errCalledOff
	}
	j.journalled = true
	return nil
}

func (j *Job) notePoll() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.polled = time.Now()
}

// callOffIfLeft spares a drain, as it does any job that has changed something without a procedure.
func (j *Job) callOffIfLeft() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.calledOff = !j.journalled && !j.status.GetChanged() && time.Since(j.polled) >= callerGoneAfter
	return j.calledOff
}

// Update changes what the job's caller is told.
func (j *Job) Update(change func(*wire.Job)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(j.status)
}

// Status returns a copy of what the job's caller is told.
func (j *Job) Status() *wire.Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	return proto.CloneOf(j.status)
}

// Advance counts regions that the job has changed.
func (j *Job) Advance(regions int) {
	j.Update(func(status *wire.Job) {
		status.Progress += uint64(regions)
		status.Changed = status.GetChanged() || regions > 0
	})
}

// AddRoutes adds to the job's answer.
func (j *Job) AddRoutes(routes ...region.Route) {
	j.Update(func(status *wire.Job) {
		for _, r := range routes {
			status.Routes = append(status.Routes, rpc.WireRoute(r))
		}
	})
}

// Show lists the job among the procedures, and sets its progress.
func (j *Job) Show(info *wire.ProcedureInfo) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.info, j.status.Progress, j.status.Total = info, info.GetProgress(), info.GetTotal()
}
