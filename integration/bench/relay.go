package main

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// A relay passes TCP connections on, and can add to each round trip as distance does.
type relay struct {
	address string
	delay   atomic.Int64 // a time.Duration
}

func (t *trial) relay(ctx context.Context, to string) (*relay, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	t.cleanup(func() { _ = listener.Close() }) // Its connections end with the processes at their ends.
	r := &relay{address: listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go r.pass(ctx, near, to)
		}
	}()
	return r, nil
}

func (r *relay) slow(delay time.Duration) { r.delay.Store(int64(delay)) }

// pass holds up what the client sends. It reads on meanwhile, so a long request is delayed once, and not for each piece.
func (r *relay) pass(ctx context.Context, near net.Conn, to string) {
	far, err := new(net.Dialer).DialContext(ctx, "tcp", to)
	if err != nil {
		_ = near.Close() // That tells the client.
		return
	}
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 256)
	go func() {
		defer near.Close()
		_, _ = io.Copy(near, far) // However it ends, the client sees a closed connection.
	}()
	go func() {
		defer far.Close()
		for p := range pieces {
			time.Sleep(time.Until(p.due))
			_, _ = far.Write(p.data) // The copy above meets the same fault.
		}
	}()
	defer close(pieces)
	for buffer := make([]byte, 64<<10); err == nil; {
		var n int
		n, err = near.Read(buffer)
		pieces <- piece{append([]byte(nil), buffer[:n]...), time.Now().Add(time.Duration(r.delay.Load()))}
	}
}
