package master

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

const (
	firstBackoff = 2 * time.Millisecond
	lastBackoff  = 500 * time.Millisecond
)

func newBackoff() *wait.Backoff { return &wait.Backoff{First: firstBackoff, Longest: lastBackoff} }

// persist repeats a step that has to happen. Only the end of ctx bounds it, since a journalled
// procedure cannot be given up; meanwhile its job shows what it waits for.
func persist(ctx context.Context, step func() error) error {
	defer waitingFor(ctx, "")
	for backoff := newBackoff(); ; {
		err := step()
		if err == nil {
			return nil
		}
		waitingFor(ctx, err.Error())
		if err := backoff.Sleep(ctx); err != nil {
			return err
		}
	}
}
