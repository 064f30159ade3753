package commits

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

// do starts a call, and returns once that waits or is done.
func do(ctx context.Context, q *Queue[int], item, bytes int) <-chan error {
	result := make(chan error, 1)
	go func() { result <- q.Do(ctx, item, bytes) }()
	synctest.Wait()
	return result
}

// These tests also show that an empty queue has no goroutine, since synctest fails one that leaves any.

func TestItemsThatWaitShareACommitInOrderAndWithinBounds(t *testing.T) {
	for name, c := range map[string]struct {
		bytes []int
		want  string
	}{
		"one":         {[]int{1}, "[[0]]"},
		"many":        {[]int{1, 1, 1, 1, 1, 1}, "[[0] [1 2 3] [4 5]]"},
		"large":       {[]int{1, 5, 5, 1}, "[[0] [1 2] [3]]"},
		"beyond them": {[]int{1, 1, 99, 1}, "[[0] [1] [2] [3]]"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var batches [][]int
				q := &Queue[int]{MaxItems: 3, MaxBytes: 10, Commit: func(items []int) error {
					time.Sleep(time.Second)
					batches = append(batches, items)
					return nil
				}}
				began := time.Now()
				var results []<-chan error
				for item, bytes := range c.bytes {
					results = append(results, do(t.Context(), q, item, bytes))
				}
				for _, result := range results {
					if err := <-result; err != nil {
						t.Fatal(err)
					}
				}
				if took := time.Since(began); fmt.Sprint(batches) != c.want || took != time.Duration(len(batches))*time.Second {
					t.Errorf("committed %v in %v, want %s with no pause", batches, took, c.want)
				}
			})
		})
	}
}

func TestAFailureGoesToEachCallerOfItsBatchAndToNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure := errors.New("the commit failed")
		q := &Queue[int]{MaxItems: 2, MaxBytes: 10, Commit: func(items []int) error {
			time.Sleep(time.Second)
			if slices.Contains(items, 1) {
				return failure
			}
			return nil
		}}
		var results []<-chan error
		for item := range 4 {
			results = append(results, do(t.Context(), q, item, 1))
		}
		for item, want := range []error{nil, failure, failure, nil} {
			if err := <-results[item]; !errors.Is(err, want) {
				t.Errorf("item %d: got %v, want %v", item, err, want)
			}
		}
	})
}

func TestCallersWhoGiveUpCannotFillTheQueueWithoutBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		healed := make(chan struct{})
		q := &Queue[int]{MaxItems: 1, MaxBytes: 10, Commit: func([]int) error { <-healed; return nil }}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for item := range 1 + maxWaiting {
			if err := <-do(ended, q, item, 1); !errors.Is(err, context.Canceled) {
				t.Fatalf("item %d: %v", item, err)
			}
		}
		if err := q.Do(ended, 0, 1); !errors.Is(err, region.ErrUnavailable) {
			t.Errorf("one too many: %v", err)
		}
		close(healed)
		synctest.Wait()
		if err := q.Do(t.Context(), 0, 1); err != nil {
			t.Errorf("after the healing: %v", err)
		}
	})
}
