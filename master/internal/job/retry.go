package job

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

// The pauses between tries at a step.
const (
	MinBackoff = 2 * time.Millisecond
	MaxBackoff = 500 * time.Millisecond
)

// NewBackoff returns pauses from [MinBackoff] to [MaxBackoff].
func NewBackoff() *wait.Backoff { return &wait.Backoff{First: MinBackoff, Longest: MaxBackoff} }

// RetryUntilDone repeats a step that has to happen. Only the end of ctx bounds it, since a journalled
// procedure cannot be given up; meanwhile its job shows what it waits for.
func RetryUntilDone(ctx context.Context, step func() error) error {
	defer WaitingFor(ctx, "")
	for backoff := NewBackoff(); ; {
		err := step()
		if err == nil {
			return nil
		}
		WaitingFor(ctx, err.Error())
		if err := backoff.Sleep(ctx); err != nil {
			return err
		}
	}
}
