package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	mostJobs           = 512 // running at once, before requests are turned away
	mostEndedJobs      = 1024
	mostRequestIDBytes = 64
	jobPollWait        = 500 * time.Millisecond
	// A job that nobody has polled for callerGoneAfter is called off, unless it has changed something.
	callerGoneAfter = time.Minute
)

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

type jobs struct {
	mu      sync.Mutex
	running map[string]*job
	ended   *lru.LRU[string, *job]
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

// printable makes others' text fit for a message, which must be UTF-8, and for a terminal.
func printable(text string) string {
	const mostBytes = 1024
	if len(text) > mostBytes {
		text = text[:mostBytes] + "..."
	}
	if utf8.ValidString(text) && !slices.ContainsFunc([]rune(text), func(c rune) bool { return c < ' ' || 0x7F <= c && c < 0xA0 }) {
		return text
	}
	return region.Escape(text)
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

func (js *jobs) add(id string, requested bool) *job {
	js.mu.Lock()
	defer js.mu.Unlock()
	return js.addLocked(id, requested)
}

func (js *jobs) addLocked(id string, requested bool) *job {
	if js.running == nil {
		js.running = map[string]*job{}
		js.ended, _ = lru.NewLRU[string, *job](mostEndedJobs, nil) // It fails only for a size below one.
	}
	j := &job{id: id, requested: requested, ended: make(chan struct{}), status: &wire.Job{}}
	js.running[id] = j
	return j
}

// attach returns the job of a request, and whether it is new. A job that has ended for good keeps
// its answer, for a caller whose reply was lost.
func (js *jobs) attach(id string, journalled *state) (j *job, isNew bool, err error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if j := js.running[id]; j != nil {
		return j, false, nil
	}
	if outcome := (&wire.Outcome{}); journalled.get(keyOutcome+id, outcome) {
		j = &job{ended: make(chan struct{}), status: outcome.GetJob(), err: rpc.Error(outcome.GetError())}
		close(j.ended)
		return j, false, nil
	}
	if js.ended != nil {
		if j, ok := js.ended.Get(id); ok {
			return j, false, nil
		}
	}
	if len(js.running) >= mostJobs {
		return nil, false, region.Errorf(region.ErrUnavailable, "the master is running its limit of %d jobs", mostJobs)
	}
	return js.addLocked(id, true), true, nil
}

func (js *jobs) end(j *job, err error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	j.update(func(status *wire.Job) { status.Done, status.Waiting = true, "" })
	j.err = err
	delete(js.running, j.id)
	if j.requested && !errors.Is(err, region.ErrUnavailable) {
		js.ended.Add(j.id, j)
	}
	close(j.ended)
}

// procedures lists the journalled jobs, oldest first.
func (js *jobs) procedures() []*wire.ProcedureInfo {
	var infos []*wire.ProcedureInfo
	js.each(func(j *job) {
		if j.info != nil {
			info := proto.CloneOf(j.info)
			info.Progress, info.Total, info.Waiting = j.status.GetProgress(), j.status.GetTotal(), j.status.GetWaiting()
			infos = append(infos, info)
		}
	})
	slices.SortFunc(infos, func(a, b *wire.ProcedureInfo) int {
		return cmp.Or(cmp.Compare(a.GetStarted(), b.GetStarted()), cmp.Compare(a.GetId(), b.GetId()))
	})
	return infos
}

// each visits the running jobs, each under its lock.
func (js *jobs) each(visit func(*job)) {
	js.mu.Lock()
	defer js.mu.Unlock()
	for _, j := range js.running {
		j.mu.Lock()
		visit(j)
		j.mu.Unlock()
	}
}

// launch runs a job in the background.
func (r *reign) launch(j *job, work func(context.Context) error) {
	ctx := context.WithValue(r.ctx, jobKey{}, j)
	if !r.spawn(func() { r.jobs.end(j, work(ctx)) }) {
		r.jobs.end(j, r.ctx.Err())
	}
}

// whileWanted runs a caller's work, and cancels it if the caller leaves, so that jobs that only wait
// do not pile up to the limit. A caller that comes back starts it again.
func (r *reign) whileWanted(ctx context.Context, work func(context.Context, *reign) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r.spawn(func() {
		for sleep(ctx, sweepEvery) == nil {
			if jobOf(ctx).callOffIfLeft() {
				cancel(errCalledOff)
			}
		}
	})
	err := work(ctx, r)
	return cmp.Or(context.Cause(ctx), err)
}

// ownJob runs work of the master's own as a job, and waits for it.
func (r *reign) ownJob(work func(context.Context) error) error {
	j := r.jobs.add(fmt.Sprintf("term%d-%d", r.term, r.sequence.Add(1)), false)
	err := work(context.WithValue(r.ctx, jobKey{}, j))
	r.jobs.end(j, err)
	return err
}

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
	if err := await(ctx, j.ended, jobPollWait); err != nil {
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
