package discover

import (
	"context"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
)

const (
	zooKeeperWait = 2 * time.Second
	consultEvery  = 250 * time.Millisecond
)

// An ensemble asks ZooKeeper one question at a time, each in a session of its own. Stock ZooKeeper takes
// 60 connections from one address, and clients that kept theirs would lock servers out.
type ensemble struct {
	cluster, address string // as given, and in canonical form
	options          coord.Options
	learn            func(coord.View)
	ctx              context.Context
	stop             context.CancelFunc
	running          sync.WaitGroup

	mu   sync.Mutex
	last *consultation
}

type consultation struct {
	zooKeeper *coord.ZooKeeper
	done      chan struct{}
	// These are set before done closes; ended, under the ensemble's lock.
	view  coord.View
	err   error
	ended time.Time
}

func newEnsemble(cluster string, address coord.Address, options coord.Options, learn func(coord.View)) *ensemble {
	e := &ensemble{cluster: cluster, address: address.String(), options: options, learn: learn}
	e.ctx, e.stop = context.WithCancel(context.Background())
	return e
}

// consult begins to read the view, unless that is under way or has just been done. It does not wait.
func (e *ensemble) consult() *consultation {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c := e.last; c != nil && (c.ended.IsZero() || time.Since(c.ended) < consultEvery) {
		return c
	}
	c := &consultation{done: make(chan struct{}), err: rpc.ErrClosed}
	if e.ctx.Err() == nil {
		c.zooKeeper, c.err = coord.Open(e.cluster, e.options)
	}
	if c.err != nil {
		close(c.done)
		return c
	}
	e.last = c
	e.running.Go(func() {
		defer c.zooKeeper.Close()
		defer close(c.done)
		if c.err = c.zooKeeper.Sync(e.ctx); c.err == nil {
			c.view, _ = c.zooKeeper.View()
			e.learn(c.view)
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		c.ended = time.Now()
	})
	return c
}

// ask is consult for one who has to wait for the answer.
func (e *ensemble) ask(ctx context.Context) (coord.View, error) {
	ctx, cancel := context.WithTimeout(ctx, zooKeeperWait)
	defer cancel()
	c := e.consult()
	if c.zooKeeper == nil {
		return coord.View{}, c.err
	}
	select {
	case <-c.done:
		return c.view, c.err
	case <-ctx.Done():
		return coord.View{}, c.zooKeeper.Trouble(ctx.Err())
	}
}

func (e *ensemble) close() {
	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	e.running.Wait()
}
