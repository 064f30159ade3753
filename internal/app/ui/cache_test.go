package ui

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestWatchersShareAnAnswerUntilItHasRested(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := 0
		c := newCache(1, func(context.Context, string) (int, error) {
			time.Sleep(time.Second)
			if reads++; reads == 2 {
				return 0, errors.New("down")
			}
			return reads, nil
		})
		c.rest = func(int) time.Duration { return time.Minute }
		expect := func(want int) {
			if got, err := c.get(t.Context(), "k"); got != want || (err != nil) != (want == 0) {
				t.Errorf("got answer %d, %v; want %d", got, err, want)
			}
		}
		var watchers sync.WaitGroup
		for range 10 {
			watchers.Go(func() { expect(1) })
		}
		watchers.Wait()
		time.Sleep(time.Minute - time.Nanosecond)
		expect(1)
		time.Sleep(time.Nanosecond)
		expect(0)
		expect(3) // The failure was not kept.
	})
}
