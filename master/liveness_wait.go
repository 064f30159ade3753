package master

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/wait"
)

// These are the names by which liveness.go knows package wait.

type signal struct{ wait.Signal }

func (s *signal) changed() <-chan struct{} { return s.Next() }

func (s *signal) notify() { s.Notify() }

func sleep(ctx context.Context, d time.Duration) error { return wait.Sleep(ctx, d) }

func await(ctx context.Context, event <-chan struct{}, d time.Duration) error {
	return wait.For(ctx, event, d)
}
