package memlimit

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyALastingLackOfMemoryIsExhaustion(t *testing.T) {
	runtime.GC() // There is no live heap until then.
	synctest.Test(t, func(t *testing.T) {
		g := &Gauge{LimitBytes: 4}
		if g.Check() == nil || g.Exhausted() != nil {
			t.Errorf("at first: %v, and %v", g.Check(), g.Exhausted())
		}
		if time.Sleep(exhaustedAfter); g.Exhausted() == nil {
			t.Error("it is never exhausted")
		}
		g.LimitBytes = 1 << 50
		if time.Sleep(time.Second); g.Exhausted() != nil {
			t.Error("it stays exhausted")
		}
	})
}
