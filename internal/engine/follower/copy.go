package follower

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

const (
	catchUpEvery   = 250 * time.Millisecond
	catchUpTimeout = 10 * time.Minute
	retryAfter     = 2 * time.Second
	reportTimeout  = 2 * time.Second
	// The owner goes on while a copy loads, and the longer that takes, the more there is for the pause
	// of a move. So a new copy catches up until a round finds at most fewEntries, or maxRounds times.
	fewEntries = 16
	maxRounds  = 8
)

// A Copy follows one region.
type Copy struct {
	State *rows.State

	set    *Set
	config shard.Config
	shard  *shard.Follower[rows.Result] // nil until loaded; the goroutine's until done
	loaded atomic.Bool
	tried  chan struct{} // closed after the first attempt to load it, which sets err
	err    error
	done   chan struct{}

	cancel   context.CancelFunc // stops it at once
	handOver context.CancelFunc // stops it between two steps, fit to be promoted

	// It runs for as long as either reason holds. Both are guarded by the set's mu.
	until  time.Time
	route  region.Route
	report Reporter
}

// AwaitLoaded returns once the copy has caught up, or its first attempt has failed.
func (c *Copy) AwaitLoaded(ctx context.Context) error {
	select {
	case <-c.tried:
		if c.loaded.Load() {
			return nil
		}
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Finish waits for a copy that was taken to stop, and cuts its step short if ctx ends. It returns
// the follower to promote, or nil if nothing was loaded.
func (c *Copy) Finish(ctx context.Context) *shard.Follower[rows.Result] {
	defer c.cancel()
	defer context.AfterFunc(ctx, c.cancel)()
	<-c.done
	return c.shard
}

func (c *Copy) run(working, wanted context.Context) {
	r := c.config.Region
	var failing, latest bool
	var status shard.Status
	for first := true; ; first = false {
		var err error
		began := time.Now()
		if !latest {
			status, err = c.catchUp(working)
		}
		if first {
			c.err = err
			close(c.tried)
		}
		retired := errors.Is(err, shard.ErrRetired)
		if err != nil && !failing && !retired && wanted.Err() == nil {
			c.config.Log.Warn("cannot follow a region", "table", r.Table, "region", r.Name(), "error", err)
		}
		failing = err != nil
		route, report, goOn := c.review(retired)
		if !goOn {
			return
		}
		delay := catchUpEvery
		if report == nil { // A hand-over has to wait for a round that is under way, so on a slow store they are few.
			delay = min(max(delay, 8*time.Since(began)), 4*catchUpEvery)
		}
		if latest = false; err != nil {
			delay = retryAfter
		} else if report != nil {
			ctx, cancel := context.WithTimeout(wanted, reportTimeout)
			latest = report(ctx, Position{route, status.JournalID, status.ImageID})
			cancel()
		}
		if wait.Sleep(wanted, delay) != nil {
			return
		}
	}
}

func (c *Copy) catchUp(ctx context.Context) (status shard.Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	if c.shard == nil {
		if c.shard, err = shard.Follow(ctx, c.config, c.State); err != nil {
			return status, err
		}
	}
	if c.loaded.Load() {
		return c.shard.CatchUp(ctx)
	}
	for round := range maxRounds {
		before := status
		if status, err = c.shard.CatchUp(ctx); err != nil {
			return status, err
		}
		if round > 0 && status.ImageID == before.ImageID && status.JournalID <= before.JournalID+fewEntries {
			break
		}
	}
	c.loaded.Store(true)
	return status, nil
}

// review ends a copy that nobody wants, or else says whom it reports to.
func (c *Copy) review(retired bool) (route region.Route, report Reporter, goOn bool) {
	s, r := c.set, c.config.Region
	s.mu.Lock()
	route, report = c.route, c.report
	listed := s.copies[r] == c
	goOn = listed && !retired && (report != nil || time.Now().Before(c.until))
	if listed && !goOn {
		delete(s.copies, r)
	}
	s.mu.Unlock()
	if listed && !goOn {
		c.cancel()
		s.discard(c.State)
	}
	return route, report, goOn
}
