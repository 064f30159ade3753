package master

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/store"
)

// A fadingStore answers some listings, and then lets each wait in silence.
type fadingStore struct {
	store.Store
	answers atomic.Int64
}

func (s *fadingStore) List(ctx context.Context, dir string) ([]string, error) {
	if s.answers.Add(-1) < 0 {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return s.Store.List(ctx, dir)
}

// runMaster returns once a new master has nothing more to do for now. It is for a bubble of synctest.
func runMaster(t *testing.T, config Config, s store.Store, session coord.Coordinator) (_ *Master, stop func()) {
	t.Helper()
	m, err := New(config, s, session)
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	running.Go(func() { _ = m.Run(ctx) })
	synctest.Wait()
	return m, func() { cancel(); running.Wait() }
}

func TestWinnerThatCannotReachTheStoreMakesWayForAnother(t *testing.T) {
	for name, answers := range map[string]int64{"before it knows its term": 0, "as it claims its term": 1} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const session = 2 * time.Second
				s, embedded := &fadingStore{Store: store.NewMemory()}, coord.NewEmbedded()
				s.answers.Store(answers)
				own, rival := embedded.Session(), embedded.Session()
				defer own.Close()
				defer rival.Close()
				_, stop := runMaster(t, Config{Address: "cut-off:1", SessionTimeout: session}, s, own)
				defer stop()
				if view, _ := rival.View(); view.Master != "cut-off:1" {
					t.Fatalf("the first to campaign was not elected: %+v", view)
				}

				soon, cancel := context.WithTimeout(t.Context(), 3*session)
				defer cancel()
				if _, _, err := rival.Campaign(soon, "rival:1"); err != nil {
					t.Errorf("the rival was not elected: %v", err)
				}
			})
		})
	}
}
