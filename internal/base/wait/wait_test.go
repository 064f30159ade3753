package wait_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

func TestABackoffDoublesUpToItsLongest(t *testing.T) {
	b := wait.Backoff{First: 2, Longest: 7}
	got := []time.Duration{b.Next(), b.Next(), b.Next(), b.Next()}
	b.Reset()
	if got = append(got, b.Next()); !slices.Equal(got, []time.Duration{2, 4, 7, 7, 2}) {
		t.Errorf("the pauses were %v", got)
	}
}

func TestASignalWakesOnlyThoseWhoAskedBeforeIt(t *testing.T) {
	var s wait.Signal
	before := s.Next()
	s.Notify()
	if err := wait.For(t.Context(), before, time.Hour); err != nil {
		t.Error(err)
	}
	select {
	case <-s.Next():
		t.Error("a change was reported twice")
	default:
	}
}

func TestEveryWaitEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for i, err := range []error{wait.Sleep(ctx, time.Hour), wait.For(ctx, nil, time.Hour)} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("wait %d = %v", i, err)
		}
	}
}
