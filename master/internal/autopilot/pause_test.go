package autopilot

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

func newPause(t *testing.T, log io.Writer) *Pause {
	t.Helper()
	ctx, resign := context.WithCancelCause(t.Context())
	s := store.NewMemory()
	replica := state.NewReplica(s)
	journal, err := shard.Open(ctx, shard.Config{Store: s, Region: state.Region()}, 1, replica)
	if err != nil {
		t.Fatal(err)
	}
	st, workers := state.Lead(ctx, resign, 1, replica, journal), job.NewWorkers(ctx, func() { resign(nil) })
	t.Cleanup(func() {
		workers.Stop()
		journal.Close()
	})
	return NewPause(st, job.NewRunner(workers, st, slog.New(slog.DiscardHandler)), slog.New(slog.NewTextHandler(log, nil)))
}

func TestAFailedAutomaticChangeIsLoggedWithItsTable(t *testing.T) {
	var log strings.Builder
	newPause(t, &log).unlessPaused("split", func(context.Context) error { return inTable("orders", region.ErrDamaged) })
	if !strings.Contains(log.String(), `msg="an automatic split failed" table=orders`) {
		t.Errorf("logged %q", &log)
	}
}

func TestAPauseWaitsForWhatIsRunningAndStartsNothingMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, finish, paused := newPause(t, io.Discard), make(chan error), make(chan error, 1)
		go p.unlessPaused("split", func(context.Context) error { return <-finish })
		synctest.Wait()
		go func() { paused <- p.jobs.Run(func(ctx context.Context) error { return p.Set(ctx, true) }) }()
		time.Sleep(time.Minute)
		if len(paused) > 0 {
			t.Error("the pause returned while a split was running")
		}
		p.unlessPaused("merge", func(context.Context) error {
			t.Error("a merge ran during the pause")
			return nil
		})
		close(finish)
		if err := <-paused; err != nil {
			t.Error(err)
		}
	})
}

func TestAHoldStillsItsOwnTablesAndNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, finish, held := newPause(t, io.Discard), make(chan error), make(chan error, 1)
		changes := func(table string) (ran bool) {
			_ = p.unlessHeld(table, func() error { ran = true; return nil })
			return ran
		}
		go func() { _ = p.unlessHeld("saved", func() error { return <-finish }) }()
		synctest.Wait()
		go func() { held <- p.jobs.Run(func(ctx context.Context) error { return p.Hold(ctx, "saved") }) }()
		time.Sleep(holdFor / 2)
		if len(held) > 0 || changes("saved") || !changes("other") {
			t.Errorf("returned during a change: %t; changes its table: %t, and another: %t", len(held) > 0, changes("saved"), changes("other"))
		}
		close(finish)
		time.Sleep(holdFor)
		if err := <-held; err != nil || !changes("saved") {
			t.Errorf("the hold has not run out: %v", err)
		}
	})
}
