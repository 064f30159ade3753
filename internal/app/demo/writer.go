package demo

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/client"
)

// A writer adds rows all over a table, a round at a time, until it is stopped or fails.
type writer struct {
	rounds chan struct{} // takes a value after each round, if anybody waits
	quit   func()
	ended  chan struct{}
	err    error // set before ended closes

	mu      sync.Mutex
	rows    int
	longest time.Duration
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
		w.mu.Lock()
		w.rows, w.longest = w.rows+1, max(w.longest, time.Since(began))
		w.mu.Unlock()
	}
	return nil
}

// during returns the writer's longest wait from just before a change until a whole round after it.
func (w *writer) during(ctx context.Context, change func() error) (time.Duration, error) {
	if err := w.awaitRound(ctx); err != nil {
		return 0, err
	}
	w.takeLongest()
	if err := change(); err != nil {
		return 0, err
	}
	for range 2 { // The first may have begun before the change.
		if err := w.awaitRound(ctx); err != nil {
			return 0, err
		}
	}
	return w.takeLongest(), nil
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

func (w *writer) takeLongest() (longest time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	longest, w.longest = w.longest, 0
	return longest
}

func (w *writer) written() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.rows
}

func (w *writer) stop() error {
	w.quit()
	<-w.ended
	return w.err
}
