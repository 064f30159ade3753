package session

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

func withTimeout(t *testing.T, timeout time.Duration, test func(*testing.T, *Session)) {
	synctest.Test(t, func(t *testing.T) {
		s, err := Dial("node:1", Config{Timeout: timeout})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		test(t, s)
	})
}

func TestRefusalsAreRetriedUntilTheTimeoutAndTheLastIsNamed(t *testing.T) {
	withTimeout(t, 10*time.Second, func(t *testing.T, s *Session) {
		began, last := time.Now(), time.Now()
		err := s.Retry(t.Context(), "test", func(context.Context) error {
			if pause := time.Since(last); pause > LongestPause*9/8 {
				t.Errorf("a pause of %v", pause)
			}
			last = time.Now()
			return region.Errorf(region.ErrStaleRoute, "not here")
		})
		if !errors.Is(err, region.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "not here") {
			t.Errorf("got %v", err)
		}
		if time.Since(began) != 10*time.Second {
			t.Errorf("it gave up after %v", time.Since(began))
		}
	})
}

func TestAnAttemptThatRunsOutOfTimeIsFollowedByALongerOne(t *testing.T) {
	withTimeout(t, 20*time.Second, func(t *testing.T, s *Session) {
		var seconds []float64
		_ = s.Retry(t.Context(), "test", func(ctx context.Context) error {
			began := time.Now()
			<-ctx.Done()
			seconds = append(seconds, time.Since(began).Seconds())
			return ctx.Err()
		})
		if want := []float64{1.5, 3, 6, 6, 3.5}; !slices.Equal(seconds, want) {
			t.Errorf("the attempts took %v seconds, want %v", seconds, want)
		}
	})
}

func TestACancellationEndsTheRetriesAtOnce(t *testing.T) {
	withTimeout(t, 0, func(t *testing.T, s *Session) {
		ctx, cancel := context.WithCancel(t.Context())
		began := time.Now()
		time.AfterFunc(time.Hour, cancel)
		err := s.Retry(ctx, "test", func(context.Context) error { return region.ErrUnavailable })
		if !errors.Is(err, context.Canceled) || time.Since(began) != time.Hour {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestAnAnswerIsNotRetried(t *testing.T) {
	withTimeout(t, time.Minute, func(t *testing.T, s *Session) {
		for _, answer := range []error{nil, region.ErrConflict, region.ErrDamaged, region.ErrDenied} {
			if err := s.Retry(t.Context(), "test", func(context.Context) error { return answer }); !errors.Is(err, answer) || s.Retries() > 0 {
				t.Errorf("%v became %v, after %d retries", answer, err, s.Retries())
			}
		}
	})
}
