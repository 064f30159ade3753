// Package memlimit finds out how much memory the process may have, paces the collector, and tells when it is near that limit.
package memlimit

import (
	"math"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	cgroup "github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/rootmeta/rootmeta/region"
)

// Heed sets the garbage collector's limit below the lowest of GOMEMLIMIT, the cgroup's limit and
// `ulimit -d`. It returns that, or 0 if there is none.
func Heed() (bytes int64) {
	limit := uint64(debug.SetMemoryLimit(-1))
	if ofGroup, err := cgroup.FromCgroup(); err == nil {
		limit = min(limit, ofGroup/10*8)
	}
	// This one counts address space, which Go takes in large pieces and never gives back.
	var data syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_DATA, &data) == nil && data.Cur < math.MaxInt64 {
		limit = min(limit, data.Cur/2)
	}
	if limit >= math.MaxInt64/2 {
		return 0
	}
	debug.SetMemoryLimit(int64(limit))
	return int64(limit)
}

const (
	sampleEvery  = 2 * time.Millisecond
	collectEvery = 100 * time.Millisecond
	// A process that takes no work and still has no room after so long has leaked it.
	exhaustedAfter = 15 * time.Second
)

// A Gauge tells whether the live heap is near a limit. The zero value has none.
type Gauge struct {
	LimitBytes int64

	sampled, collected atomic.Int64 // when, in Unix nanoseconds
	near               atomic.Bool
	nearSince          atomic.Pointer[time.Time]
}

// Check refuses work if three quarters of the limit were in use at the last collection.
func (g *Gauge) Check() error {
	if g.LimitBytes > 0 && due(&g.sampled, sampleEvery) {
		near := liveBytes() > uint64(g.LimitBytes)/4*3
		if near && !g.near.Load() {
			g.nearSince.Store(new(time.Now()))
		}
		if g.near.Store(near); near && due(&g.collected, collectEvery) {
			go runtime.GC() // A server that refuses all its work makes too little garbage to find out that it has room.
		}
	}
	if g.near.Load() {
		return region.Errorf(region.ErrUnavailable, "the server is overloaded: it is near its limit of %d MiB of memory", g.LimitBytes>>20)
	}
	return nil
}

// Exhausted is Check for a lack of memory that has lasted.
func (g *Gauge) Exhausted() error {
	if g.Check() == nil || time.Since(*g.nearSince.Load()) < exhaustedAfter {
		return nil
	}
	return region.Errorf(region.ErrUnavailable, "refuses every method, as it stays near its limit of %d MiB of memory", g.LimitBytes>>20)
}

func due(last *atomic.Int64, every time.Duration) bool {
	now, then := time.Now().UnixNano(), last.Load()
	return (now-then >= int64(every) || now < then) && last.CompareAndSwap(then, now)
}
