package ui

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/rootmeta/rootmeta/client"
)

func TestOneCheckRunsAtATimeAndOutlivesItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var checks atomic.Int32
		finish := make(chan []client.Fault)
		c := newChecker(func(ctx context.Context) ([]client.Fault, error) {
			checks.Add(1)
			select {
			case faults := <-finish:
				return faults, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		})
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		press := func(wantChecks int32, wantRunning bool) {
			t.Helper()
			r, _ := c.start(gone, nil)
			if synctest.Wait(); checks.Load() != wantChecks || r.Running != wantRunning {
				t.Fatalf("after %d checks the report is %+v; want %d", checks.Load(), r, wantChecks)
			}
		}
		press(1, true)
		press(1, true)
		finish <- make([]client.Fault, maxFaults+1)
		synctest.Wait()
		if r, _ := c.latest(gone, nil); r.Running || r.Found != maxFaults+1 || len(r.Faults) != maxFaults {
			t.Errorf("running: %t, with %d faults listed of %d", r.Running, len(r.Faults), r.Found)
		}
		press(2, true)
		c.stop()
		press(2, false)
	})
}
