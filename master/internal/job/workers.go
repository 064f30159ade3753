package job

import (
	"context"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

// Workers are the goroutines of one term.
type Workers struct {
	ctx     context.Context
	cancel  context.CancelFunc
	mu      sync.Mutex // orders Go against Stop
	running sync.WaitGroup
}

// NewWorkers returns the workers of a term that lasts until ctx ends, which cancel brings about.
func NewWorkers(ctx context.Context, cancel context.CancelFunc) *Workers {
	return &Workers{ctx: ctx, cancel: cancel}
}

// Context ends with the term. Journalled work runs under it, and never under a caller's.
func (w *Workers) Context() context.Context { return w.ctx }

// Go starts work, unless the term has ended.
func (w *Workers) Go(work func(context.Context)) (started bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx.Err() != nil {
		return false
	}
	w.running.Go(func() { work(w.ctx) })
	return true
}

// Every runs round after each pause of period, until the term ends.
func (w *Workers) Every(period time.Duration, round func(context.Context)) {
	w.Go(func(ctx context.Context) {
		for wait.Sleep(ctx, period) == nil {
			round(ctx)
		}
	})
}

// Stop ends the term, and waits for its work.
func (w *Workers) Stop() {
	w.mu.Lock()
	w.cancel()
	w.mu.Unlock()
	w.running.Wait()
}
