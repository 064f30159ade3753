// Package stack spares short-lived goroutines the cost of growing their stacks.
package stack

import "runtime"

// Grow gives a new goroutine the stack that a method or a commit needs, while there is next to nothing on it to copy.
// Growing it step by step, from deep in a call, took a tenth of a server's time.
//
//go:noinline
func Grow() {
	var room [10 << 10]byte
	runtime.KeepAlive(&room)
}
