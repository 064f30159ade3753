// Package stripe spreads goroutines over cache lines, so that cores which write at once seldom share one.
package stripe

import "unsafe"

const bits = 7

// Count is the number of stripes.
const Count = 1 << bits

// Mine returns a stripe for the calling goroutine. It may change, and others may have the same.
func Mine() int {
	// The address of a local variable is the cheapest thing that tells goroutines apart.
	var local byte
	stack := uint64(uintptr(unsafe.Pointer(&local))) >> 11 //nolint:gosec // It is only hashed.
	return int(stack * 0x9E3779B97F4A7C15 >> (64 - bits))
}
