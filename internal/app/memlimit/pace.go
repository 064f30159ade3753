package memlimit

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// A busy server with a small heap would collect several times a second, which costs a fifth of its writes.
// So while collections come less than tooOften apart, the heap may grow further between them, up to maxGrowthBytes.
const (
	tooOften       = 500 * time.Millisecond
	maxGrowthBytes = 128 << 20
	leastHeapBytes = 4 << 20 // Go reckons with no less.
)

// Pace spaces out the collections of a busy process, unless GOGC is set. The limit is [Heed]'s.
func Pace(limitBytes int64) {
	p := &pacer{mostBytes: maxGrowthBytes, last: time.Now()}
	if limitBytes > 0 {
		p.mostBytes = min(p.mostBytes, uint64(limitBytes)/8)
	}
	if os.Getenv("GOGC") == "" {
		p.afterNextCollection()
	}
}

type pacer struct {
	growthBytes, mostBytes uint64
	last                   time.Time
}

func (p *pacer) afterNextCollection() {
	runtime.AddCleanup(new(*int), func(p *pacer) {
		debug.SetGCPercent(p.percent(time.Now(), liveBytes()))
		p.afterNextCollection()
	}, p)
}

// percent returns the GOGC to follow a collection.
func (p *pacer) percent(now time.Time, liveBytes uint64) int {
	liveBytes = max(liveBytes, leastHeapBytes)
	switch gap := now.Sub(p.last); {
	case gap < tooOften:
		p.growthBytes = min(2*max(p.growthBytes, liveBytes), p.mostBytes)
	case gap > 4*tooOften:
		p.growthBytes /= uint64(gap / (2 * tooOften))
	}
	p.last = now
	return int(100 * max(p.growthBytes, liveBytes) / liveBytes)
}

func liveBytes() uint64 {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return live[0].Value.Uint64()
}
