package method

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// A run that is quicker than this counts as one request, and no more.
	slowRun = time.Millisecond
	// After a slow run so many are measured, and so many of them at once.
	runsMeasured, maxMeasuring = 16, 4
)

// A meter estimates how much of a processor a method's slow runs use, as time spent waiting is no load.
//
// Only a thread has a clock for that, so a run that is measured keeps a thread to itself. That is too dear
// for every run, and for thousands that wait. The others are taken to cost what the measured ones did.
type meter struct {
	wanted, measuring atomic.Int32
	average           atomic.Int64
}

// measure runs the method in the caller's goroutine.
func (m *meter) measure(method func()) {
	if m.wanted.Load() <= 0 {
		method()
		return
	}
	defer m.measuring.Add(-1)
	if m.measuring.Add(1) > maxMeasuring {
		method()
		return
	}
	m.wanted.Add(-1)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func(began time.Time, before time.Duration) {
		if time.Since(began) > slowRun {
			m.average.Store((m.average.Load() + int64(threadTime()-before)) / 2)
		}
	}(time.Now(), threadTime())
	method()
}

// estimate returns the processor's time for a run that took so long, or 0 if that was quick.
func (m *meter) estimate(took time.Duration) time.Duration {
	if took <= slowRun {
		return 0
	}
	m.wanted.Store(runsMeasured)
	return min(took, time.Duration(m.average.Load()))
}
