package storm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

// A Watcher keeps the latest that its watches have said of each key. None of them may end, or go back.
type Watcher[State comparable] struct {
	// current reads the truth about a key, without a watch.
	current func(context.Context, string) (State, error)
	keys    []string
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	heard  map[string]State
	events int
	err    error
}

// WatchRoutes watches the routes of a table. It returns once the watch has listed them.
func WatchRoutes(ctx context.Context, table *client.Table, keys []string) (*Watcher[region.Route], error) {
	w := &Watcher[region.Route]{keys: keys, heard: map[string]region.Route{}}
	w.current = func(ctx context.Context, key string) (region.Route, error) {
		for route, err := range table.Routes(ctx, region.Range{Start: key}) {
			return route, err
		}
		return region.Route{}, fmt.Errorf("no route has %q", key)
	}
	watching, cancel := context.WithCancel(ctx)
	w.cancel = cancel
	w.running.Go(func() {
		for event, err := range table.Watch(watching, region.Range{}) {
			w.note(watching, err, func() error {
				if event.Kind == client.EventReset {
					clear(w.heard)
				}
				for _, key := range keys {
					if event.Kind == client.EventRoute && event.Route.Contains(key) && event.Route.Epoch >= w.heard[key].Epoch {
						w.heard[key] = event.Route
					}
				}
				return nil
			})
		}
	})
	return w, w.awaitFirst(ctx)
}

// WatchCounters watches each of some counters. It returns once every watch has had a reply.
func WatchCounters(ctx context.Context, c *client.Client, keys []string) (*Watcher[Counter], error) {
	w := &Watcher[Counter]{keys: keys, heard: map[string]Counter{}}
	w.current = func(ctx context.Context, key string) (Counter, error) { return Read.Call(ctx, c, key, struct{}{}) }
	watching, cancel := context.WithCancel(ctx)
	w.cancel = cancel
	for _, key := range keys {
		w.running.Go(func() {
			for now, err := range Read.Watch(watching, c, key, struct{}{}) {
				w.note(watching, err, func() error {
					was := w.heard[key]
					w.heard[key] = now
					if now.Total < was.Total || now.Armed < was.Armed || now.Rung < was.Rung {
						return fmt.Errorf("the watch of %q went back from %+v to %+v", key, was, now)
					}
					return nil
				})
			}
		})
	}
	return w, w.awaitFirst(ctx)
}

// note takes one thing that a watch has yielded.
func (w *Watcher[State]) note(watching context.Context, err error, apply func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		w.events++
		err = apply()
	} else {
		err = fmt.Errorf("a watch ended: %w", err)
	}
	if w.err == nil && watching.Err() == nil {
		w.err = err
	}
}

func (w *Watcher[State]) awaitFirst(ctx context.Context) error {
	return w.await(ctx, func(key string) (bool, error) {
		_, found := w.latest(key)
		return found, nil
	})
}

// Verify is for when nothing changes. It waits until the watches have caught up, and returns an error if they never
// do, or if one has ended or gone back.
func (w *Watcher[State]) Verify(ctx context.Context) error {
	return w.await(ctx, func(key string) (bool, error) {
		want, err := w.current(ctx, key)
		got, _ := w.latest(key)
		return got == want, err
	})
}

func (w *Watcher[State]) await(ctx context.Context, holds func(key string) (bool, error)) error {
	const patience, pause = time.Minute, 50 * time.Millisecond
	deadline := time.Now().Add(patience)
	for rest := w.keys; len(rest) > 0; {
		done, err := holds(rest[0])
		if err := errors.Join(err, ctx.Err(), w.failure()); err != nil {
			return err
		}
		switch {
		case done:
			rest = rest[1:]
		case time.Now().After(deadline):
			got, _ := w.latest(rest[0])
			return fmt.Errorf("after %v, the watch of %q is still at %+v", patience, rest[0], got)
		default:
			time.Sleep(pause)
		}
	}
	return nil
}

func (w *Watcher[State]) latest(key string) (_ State, found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	state, found := w.heard[key]
	return state, found
}

func (w *Watcher[State]) failure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Events returns how many things the watches have yielded.
func (w *Watcher[State]) Events() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.events
}

// Stop ends the watches.
func (w *Watcher[State]) Stop() {
	w.cancel()
	w.running.Wait()
}
