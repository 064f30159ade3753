// Package relay passes TCP connections on, and can stall them.
package relay

import (
	"context"
	"net"
	"sync"
	"testing"
)

const bufferBytes = 32 << 10

// A Gate returns once traffic may pass on one connection, or its context has ended.
type Gate func(context.Context)

// AlwaysOpen lets everything pass.
func AlwaysOpen(net.Conn) Gate { return func(context.Context) {} }

// Start joins each caller of a listener to target, until the test's cleanup. Nothing passes a shut
// gate, not even the news that a connection has opened or closed.
func Start(t testing.TB, listener net.Listener, target string, gateOf func(net.Conn) Gate) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { join(ctx, caller, target, gateOf(caller)) })
		}
	})
}

func join(ctx context.Context, caller net.Conn, target string, pass Gate) {
	defer caller.Close()
	pass(ctx)
	callee, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer callee.Close()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	forward := func(to, from net.Conn) {
		defer hangUp()
		for buffer := make([]byte, bufferBytes); ; {
			n, readErr := from.Read(buffer)
			pass(ctx)
			if _, writeErr := to.Write(buffer[:n]); readErr != nil || writeErr != nil {
				return
			}
		}
	}
	go forward(caller, callee)
	go forward(callee, caller)
	<-ctx.Done()
}
