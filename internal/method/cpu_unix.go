//go:build linux || darwin

package method

import (
	"time"

	"golang.org/x/sys/unix"
)

func threadTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &used) // Every thread has this clock.
	return time.Duration(used.Nano())
}
