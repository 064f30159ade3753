package memlimit

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestTheHeapGrowsFurtherOnlyWhileItIsSmallAndBusy(t *testing.T) {
	p := pacer{mostBytes: 64 << 20}
	for i, c := range []struct {
		gap     time.Duration
		liveMiB uint64
		want    int
	}{
		{time.Second, 8, 100},
		{time.Millisecond, 8, 200}, {time.Millisecond, 8, 400}, {time.Millisecond, 8, 800}, {time.Millisecond, 8, 800},
		{time.Second, 8, 800},
		{time.Millisecond, 500, 100},
		{4 * time.Second, 8, 200}, {time.Minute, 8, 100},
	} {
		if got := p.percent(p.last.Add(c.gap), c.liveMiB<<20); got != c.want {
			t.Errorf("collection %d: GOGC is %d, want %d", i+1, got, c.want)
		}
	}
}

func TestPacingGoesOnFromOneCollectionToTheNextUpToAnEighthOfTheLimit(t *testing.T) {
	t.Setenv("GOGC", "")
	Pace(8 * 8 * leastHeapBytes)
	percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); runtime.GC() {
		if metrics.Read(percent); percent[0].Value.Uint64() == 800 {
			return
		}
	}
	t.Errorf("GOGC is %d", percent[0].Value.Uint64())
}
