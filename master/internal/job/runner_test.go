package job

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

func inTerm(t *testing.T, test func(*testing.T, *Runner)) {
	synctest.Test(t, func(t *testing.T) {
		files := store.NewMemory()
		replica := state.NewReplica(files)
		journal, err := shard.Open(t.Context(), shard.Config{Store: files, Region: state.Region()}, 1, replica)
		if err != nil {
			t.Fatal(err)
		}
		defer journal.Close()
		ctx, resign := context.WithCancelCause(t.Context())
		workers := NewWorkers(ctx, func() { resign(nil) })
		defer workers.Stop()
		test(t, NewRunner(workers, state.Lead(ctx, resign, 1, replica, journal), slog.New(slog.DiscardHandler)))
	})
}

func forever(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAPollWaitsHalfASecondAndTheWorkRunsOnce(t *testing.T) {
	inTerm(t, func(t *testing.T, r *Runner) {
		runs, began := 0, time.Now()
		work := func(context.Context) error {
			runs++
			time.Sleep(1200 * time.Millisecond)
			return nil
		}
		for _, millis := range []int64{500, 1000, 1200, 1200} {
			status, err := r.Poll(t.Context(), "id", work)
			if err != nil || time.Since(began).Milliseconds() != millis || status.GetDone() != (millis == 1200) {
				t.Fatalf("after %v: %v, %v", time.Since(began), status, err)
			}
		}
		if runs != 1 {
			t.Errorf("the work ran %d times", runs)
		}
	})
}

func TestAJobOutlivesOnePollButNotItsCaller(t *testing.T) {
	inTerm(t, func(t *testing.T, r *Runner) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := r.Poll(ctx, "id", forever); err == nil {
			t.Error("a poll outlasted its context")
		}
		if time.Sleep(time.Second); !r.Busy() {
			t.Error("the job ended with the poll")
		}
		if time.Sleep(time.Minute); r.Busy() {
			t.Error("the job runs on, though nobody asks for it")
		}
		if status, err := r.Poll(t.Context(), "id", func(context.Context) error { return nil }); !status.GetDone() || err != nil {
			t.Errorf("a caller who came back got %v, %v", status, err)
		}
	})
}

func TestJobsPastTheLimitAreRefusedAtOnce(t *testing.T) {
	inTerm(t, func(t *testing.T, r *Runner) {
		for i := range maxRunning {
			r.Start(r.Add(fmt.Sprint(i), true), forever)
		}
		began := time.Now()
		if _, err := r.Poll(t.Context(), "one more", forever); !errors.Is(err, region.ErrUnavailable) || time.Since(began) != 0 {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestAStepIsRetriedAtLeastTwiceASecondUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began, last := time.Now(), time.Now()
		err := RetryUntilDone(ctx, func() error {
			if time.Since(last) > MaxBackoff {
				t.Errorf("a pause of %v", time.Since(last))
			}
			last = time.Now()
			return region.ErrInvalid
		})
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
