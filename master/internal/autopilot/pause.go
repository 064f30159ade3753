package autopilot

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/state"
)

// A Pause is the switch that every automatic change goes through.
type Pause struct {
	state *state.State
	jobs  *job.Runner
	log   *slog.Logger

	running atomic.Int64
	ended   wait.Signal
	holds   holds
}

// NewPause returns the switch as the state has it.
func NewPause(st *state.State, jobs *job.Runner, log *slog.Logger) *Pause {
	return &Pause{state: st, jobs: jobs, log: log}
}

func (p *Pause) paused() bool { return p.state.Paused.IsSet() }

// Set pauses or resumes the autopilot. A pause returns once nothing automatic is running.
func (p *Pause) Set(ctx context.Context, paused bool) error {
	changed := p.state.Paused.IsSet() != paused
	job.Of(ctx).Update(func(status *wire.Job) { status.Changed = changed })
	if err := p.state.Commit(p.state.Paused.Set(paused)); err != nil || !paused {
		return err
	}
	return p.awaitIdle(ctx)
}

func (p *Pause) awaitIdle(ctx context.Context) error {
	for ended := p.ended.Next(); p.running.Load() > 0 && p.paused(); ended = p.ended.Next() {
		job.WaitingFor(ctx, "automatic changes that are running")
		if err := wait.For(ctx, ended, time.Second); err != nil {
			return err
		}
	}
	return nil
}

// unlessPaused runs work as a job, and logs its failure.
func (p *Pause) unlessPaused(what string, work func(context.Context) error) {
	p.running.Add(1) // Before looking, so that a pause either is seen or sees this.
	defer p.ended.Notify()
	defer p.running.Add(-1)
	if p.paused() {
		return
	}
	p.run(what, work)
}

func (p *Pause) run(what string, work func(context.Context) error) {
	_ = p.jobs.Run(func(ctx context.Context) error {
		err, log := work(ctx), p.log
		if e, ok := errors.AsType[tableError](err); ok {
			log = log.With("table", e.table)
		}
		if err != nil && ctx.Err() == nil {
			log.Warn("an automatic "+what+" failed", "error", err)
		}
		return nil
	})
}

// A tableError carries to the log the table whose regions a failure concerns.
type tableError struct {
	error
	table string
}

func (e tableError) Unwrap() error { return e.error }

func inTable(table string, err error) error {
	if err == nil {
		return nil
	}
	return tableError{err, table}
}
