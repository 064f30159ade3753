package recent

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
		c := New(Policy{Keys: 1, ReadTimeout: time.Hour}, func(context.Context, string) (costly, error) {
			time.Sleep(time.Second)
			if reads++; reads == 2 {
				return 0, errors.New("down")
			}
			return costly(reads), nil
		})
		defer c.Close()
		expect := func(want costly) {
			if got, err := c.Get(t.Context(), "k"); got != want || (err != nil) != (want == 0) {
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

type costly int

func (costly) Rest() time.Duration { return time.Minute }
