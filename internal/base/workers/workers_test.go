package workers

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// The bubble fails the test if a goroutine outlives the set.
func TestWorkNeverWaitsForOtherWorkAndIdleGoroutinesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Set
		defer s.Close()
		s.Go(runtime.Goexit)
		for range 2 {
			var running atomic.Int32
			release := make(chan struct{})
			for range 2 * maxIdle {
				s.Go(func() {
					running.Add(1)
					<-release
				})
			}
			if synctest.Wait(); running.Load() != 2*maxIdle || len(s.idle) != 0 {
				t.Errorf("%d run, and %d are idle", running.Load(), len(s.idle))
			}
			close(release)
			if synctest.Wait(); len(s.idle) != maxIdle {
				t.Errorf("%d are idle", len(s.idle))
			}
		}
	})
}
