package partition

import (
	"context"
	"net"
	"sync"
	"testing"
)

const relayBufferBytes = 32 << 10

// A gate returns once traffic may pass on one connection, or its context has ended.
type gate func(context.Context)

func alwaysOpen(net.Conn) gate { return func(context.Context) {} }

// relay joins each caller of a listener to target, until the test's cleanup. Nothing passes a shut
// gate, not even the news that a connection has opened or closed.
func relay(t *testing.T, listener net.Listener, target string, gateOf func(net.Conn) gate) {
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

func join(ctx context.Context, caller net.Conn, target string, pass gate) {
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
		for buffer := make([]byte, relayBufferBytes); ; {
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
