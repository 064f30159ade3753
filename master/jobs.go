package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	mostJobs      = 512 // running at once, before requests are turned away
	mostEndedJobs = 1024
)

// jobs are those of a reign that are running, and the requested ones that have lately ended.
type jobs struct {
	mu      sync.Mutex
	running map[string]*job
	ended   *lru.LRU[string, *job]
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

// ownJob runs work of the master's own as a job, and waits for it.
func (r *reign) ownJob(work func(context.Context) error) error {
	j := r.jobs.add(fmt.Sprintf("term%d-%d", r.term, r.sequence.Add(1)), false)
	err := work(context.WithValue(r.ctx, jobKey{}, j))
	r.jobs.end(j, err)
	return err
}
