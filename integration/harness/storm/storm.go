package storm

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
)

const (
	clients = 4
	rows    = 12
)

// A Storm is clients at work on a table, and two shapers at work on its layout.
type Storm struct {
	history History
	shapers [2]*Shaper
	changes atomic.Int64
	errs    [2]error
	stop    chan struct{}
	running sync.WaitGroup
}

// Start creates a table and starts a storm on it. Each client has its own cache, and waits pause between operations.
func Start(ctx context.Context, dial func() *client.Client, table string, seed uint64, pause time.Duration) (*Storm, error) {
	s, keys := &Storm{stop: make(chan struct{})}, Keys(rows)
	if err := dial().Admin().CreateTable(ctx, table, client.TableSpec{}); err != nil {
		return nil, err
	}
	for i := range uint64(clients) {
		handle := dial().Table(table)
		s.running.Go(func() { s.history.Run(ctx, s.stop, handle, keys, rand.New(rand.NewPCG(seed, i)), pause) })
	}
	for i := range s.shapers {
		s.shapers[i] = &Shaper{Client: dial(), Table: table, Keys: keys[i*rows/2 : (i+1)*rows/2], Random: rand.New(rand.NewPCG(^seed, uint64(i)))}
		s.running.Go(func() {
			for s.errs[i] == nil {
				s.errs[i] = s.shapers[i].Step(ctx)
				s.changes.Add(1)
				select {
				case <-s.stop:
					return
				case <-time.After(4 * pause):
				}
			}
			s.changes.Add(1 << 40) // Nobody should wait for more.
		})
	}
	return s, nil
}

// Changes returns how many changes of layout have been made.
func (s *Storm) Changes() int64 { return s.changes.Load() }

// Operations returns how many reads and writes have ended.
func (s *Storm) Operations() int { return s.history.Len() }

// Stop ends the storm, reads every row once more, and returns whatever broke a promise.
func (s *Storm) Stop(ctx context.Context) error {
	close(s.stop)
	s.running.Wait()
	first := s.shapers[0]
	for _, key := range Keys(rows) {
		s.history.Get(ctx, first.Client.Table(first.Table), key)
	}
	_, pauseErr := first.Client.Admin().PauseBalancer(ctx)
	return errors.Join(s.errs[0], s.errs[1], pauseErr, s.history.Verify(), VerifyLayout(ctx, s.shapers[:]...))
}
