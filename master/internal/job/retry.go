package job

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

// The pauses between tries at a step.
const (
	MinBackoff = 2 * time.Millisecond
	MaxBackoff = 500 * time.Millisecond
)

// NewBackoff returns pauses from [MinBackoff] to [MaxBackoff].
func NewBackoff() *wait.Backoff { return &wait.Backoff{First: MinBackoff, Longest: MaxBackoff} }

// A step is stuck once it has failed for stuckAfter, or for refusedFor with an error that waiting does not mend.
const (
	stuckAfter = time.Minute
	refusedFor = 2 * time.Second
)

// RetryUntilDone repeats a step that has to happen. Only the end of ctx bounds it, since a journalled
// procedure cannot be given up. Meanwhile its job shows what it waits for, and whether it is stuck.
func RetryUntilDone(ctx context.Context, step func() error) error {
	defer WaitingFor(ctx, "")
	stuck := false
	for began, backoff := time.Now(), NewBackoff(); ; {
		err := step()
		if err == nil {
			return nil
		}
		WaitingFor(ctx, err.Error())
		refused := errors.Is(err, region.ErrInvalid) || errors.Is(err, region.ErrDamaged) || errors.Is(err, region.ErrDenied)
		if j, spent := Of(ctx), time.Since(began); j != nil && !stuck && ctx.Err() == nil && (spent >= stuckAfter || refused && spent >= refusedFor) {
			stuck = true
			j.setStuck(err)
			defer j.setStuck(nil)
		}
		if err := backoff.Sleep(ctx); err != nil {
			return err
		}
	}
}

func (j *Job) setStuck(why error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stuck = why != nil; j.stuck && j.info != nil {
		j.log.Error("a procedure is stuck", "id", j.ID, "kind", j.info.GetKind(), "table", j.info.GetTable(), "step", j.info.GetStep(), "error", wording.Printable(why.Error()))
	}
}
