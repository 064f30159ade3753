package demo

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
)

// A writer adds rows all over a table, a round at a time, until it is stopped or fails.
type writer struct {
	rounds chan struct{} // takes a value after each round, if anybody waits
	quit   func()
	ended  chan struct{}
	err    error // set before ended closes

	rows    atomic.Int64
	longest atomic.Int64 // in nanoseconds; only the writer raises it
}

func startWriter(ctx context.Context, table *client.Table) *writer {
	quit := make(chan struct{})
	w := &writer{rounds: make(chan struct{}), ended: make(chan struct{}), quit: sync.OnceFunc(func() { close(quit) })}
	go func() {
		defer close(w.ended)
		for round := 0; ; round++ {
			if w.err = w.round(ctx, table, round); w.err != nil {
				return
			}
			select {
			case <-quit:
				return
			case w.rounds <- struct{}{}:
			default:
			}
		}
	}()
	return w
}

func (w *writer) round(ctx context.Context, table *client.Table, round int) error {
	for _, city := range []string{"Accra", key, "Osaka", "Tbilisi"} {
		began := time.Now()
		// A put that was applied twice would be refused by its own first try.
		if _, err := table.Put(ctx, fmt.Sprint(city, "/", round), map[string]string{"visit": fmt.Sprint(round)}, client.IfVersion(0)); err != nil {
			return fmt.Errorf("the writer: %w", err)
		}
		w.rows.Add(1)
		if took := int64(time.Since(began)); took > w.longest.Load() {
			w.longest.Store(took)
		}
	}
	return nil
}

// during returns the writer's longest wait from just before a change until a whole round after it.
func (w *writer) during(ctx context.Context, change func() error) (time.Duration, error) {
	if err := w.awaitRound(ctx); err != nil {
		return 0, err
	}
	w.longest.Store(0)
	if err := change(); err != nil {
		return 0, err
	}
	for range 2 { // The first may have begun before the change.
		if err := w.awaitRound(ctx); err != nil {
			return 0, err
		}
	}
	return time.Duration(w.longest.Load()), nil
}

func (w *writer) awaitRound(ctx context.Context) error {
	select {
	case <-w.rounds:
		return nil
	case <-w.ended:
		return w.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) stop() error {
	w.quit()
	<-w.ended
	return w.err
}
