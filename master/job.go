package master

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A job that nobody has polled for callerGoneAfter is called off, unless it has changed something.
const callerGoneAfter = time.Minute

// A job is work that runs in this reign, and that others can watch. It becomes a procedure if it
// journals one; until then it is lost with the master, and the caller's next poll starts it again.
type job struct {
	id        string
	requested bool // by a caller, not by the master itself
	ended     chan struct{}
	err       error // set before ended closes

	mu     sync.Mutex
	status *wire.Job
	info   *wire.ProcedureInfo // nil unless it is a procedure
	polled time.Time
	// At most one of these is ever set.
	journalled, calledOff bool
}

var errCalledOff = region.Errorf(region.ErrUnavailable, "the request was called off, as its caller was silent for %v", callerGoneAfter)

// bind commits the job to finishing, before it journals a procedure.
func (j *job) bind() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.calledOff {
		return errCalledOff
	}
	j.journalled = true
	return nil
}

func (j *job) notePoll() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.polled = time.Now()
}

// callOffIfLeft spares a drain, as it does any job that has changed something without a procedure.
func (j *job) callOffIfLeft() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.calledOff = !j.journalled && !j.status.GetChanged() && time.Since(j.polled) >= callerGoneAfter
	return j.calledOff
}

type jobKey struct{}

func jobOf(ctx context.Context) *job {
	j, _ := ctx.Value(jobKey{}).(*job)
	return j
}

// waitingFor tells whoever watches the job of ctx what holds it up.
func waitingFor(ctx context.Context, what string) {
	if j := jobOf(ctx); j != nil {
		j.update(func(status *wire.Job) { status.Waiting = printable(what) })
	}
}

func (j *job) update(change func(*wire.Job)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(j.status)
}

func (j *job) report() *wire.Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	return proto.CloneOf(j.status)
}

// advance counts regions that the job has changed.
func (j *job) advance(regions int) {
	j.update(func(status *wire.Job) {
		status.Progress += uint64(regions)
		status.Changed = status.GetChanged() || regions > 0
	})
}

func (j *job) setRoutes(routes []region.Route) {
	j.update(func(status *wire.Job) {
		for _, r := range routes {
			status.Routes = append(status.Routes, rpc.WireRoute(r))
		}
	})
}

// show makes the procedure's progress visible.
func (j *job) show(p *procedure) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.status.Progress, j.status.Total = p.Progress, p.Total
	j.info = &wire.ProcedureInfo{Id: p.Id, Kind: p.Kind, Table: p.Table, Step: string(p.change.phase), Started: p.Started, Reason: p.Reason}
	if subjects := p.change.subjects(); len(subjects) > 0 {
		j.info.Region = subjects[0].Name()
	}
}
