package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/region"
)

// So much of a body is held, for another attempt; and so much of all bodies together.
const (
	maxBodyBytes = 1 << 20
	maxHeldMiB   = 64
)

// A heldBody lets one attempt after another read a request's body from its start. A short body is read
// at once. A stream is read as it comes, by a goroutine of its own, so that an attempt which is waiting for
// more can be ended without losing any. Nil is no body.
type heldBody struct {
	room     *admit.Quota
	arriving chan []byte // closed at the end of the body; nil if it was read at once
	end      error       // set before that
	start    func()      // begins the reading of a stream, once
	caller   *exchange
	current  *replay

	reading sync.Mutex // held by an attempt, also while it waits
	mu      sync.Mutex
	chunks  [][]byte
	bytes   int64 // taken from room
	// lossy says that a chunk was, or would now be, passed on without being held.
	lossy bool
}

func holdBody(r *http.Request, room *admit.Quota) (*heldBody, error) {
	if r.Body == nil {
		return nil, nil
	}
	b := &heldBody{room: room, end: io.EOF, caller: exchangeOf(r)}
	// Reading tells a caller who waits for "100 Continue" to go on, which is for the owner to say.
	if n := r.ContentLength; n < 0 || n > maxBodyBytes || r.Header.Get("Expect") != "" || room.Take(n) != nil {
		b.arriving = make(chan []byte)
		b.start = sync.OnceFunc(func() { go b.pump(r.Context(), r.Body) })
		return b, nil
	}
	b.chunks, b.bytes = [][]byte{make([]byte, r.ContentLength)}, r.ContentLength
	if _, err := io.ReadFull(r.Body, b.chunks[0]); err != nil {
		b.letGo()
		return nil, region.Errorf(region.ErrInvalid, "cannot read the body: %v", err)
	}
	return b, nil
}

func (b *heldBody) pump(ctx context.Context, source io.Reader) {
	defer close(b.arriving)
	buffer := make([]byte, 8<<10)
	for b.end = nil; b.end == nil; {
		var n int
		if n, b.end = source.Read(buffer); n == 0 {
			continue
		}
		select {
		case b.arriving <- bytes.Clone(buffer[:n]):
		case <-ctx.Done():
			b.end = ctx.Err()
		}
	}
}

// open gives an attempt its body.
func (b *heldBody) open(out *http.Request) {
	switch {
	case b == nil:
		return
	case b.arriving == nil: // The transport knows this type, and sends it in one write with the headers.
		out.Body = io.NopCloser(bytes.NewReader(b.chunks[0]))
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current = &replay{body: b, unread: slices.Clone(b.chunks), trailer: http.Header{}, closed: make(chan struct{})}
	maps.Copy(b.current.trailer, out.Trailer)
	out.Body, out.Trailer = b.current, b.current.trailer
}

// rewind ends the last attempt's reading, and reports whether another can have the whole body.
func (b *heldBody) rewind() bool {
	if b == nil || b.current == nil {
		return true
	}
	_ = b.current.Close() // It never fails.
	b.reading.Lock()
	defer b.reading.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.lossy
}

// letGo says that there will be no other attempt.
func (b *heldBody) letGo() {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.room.Give(b.bytes)
		b.chunks, b.bytes, b.lossy = nil, 0, true
	}
}

func (b *heldBody) hold(chunk []byte) {
	const overhead = 32 // of a chunk, which may be of one byte
	b.mu.Lock()
	defer b.mu.Unlock()
	n := int64(len(chunk) + overhead)
	if b.lossy = b.lossy || b.bytes+n > maxBodyBytes || b.room.Take(n) != nil; !b.lossy {
		b.chunks, b.bytes = append(b.chunks, chunk), b.bytes+n
	}
}

// A replay is one attempt's reading of a stream.
type replay struct {
	body    *heldBody
	unread  net.Buffers
	trailer http.Header // the attempt's, which is filled at the end
	closed  chan struct{}
	closing sync.Once
}

func (r *replay) Read(p []byte) (int, error) {
	r.body.reading.Lock()
	defer r.body.reading.Unlock()
	select {
	case <-r.closed:
		return 0, net.ErrClosed
	default:
	}
	if len(r.unread) == 0 {
		r.body.start()
		select {
		case <-r.closed:
			return 0, net.ErrClosed
		case chunk, more := <-r.body.arriving:
			if !more {
				if errors.Is(r.body.end, io.EOF) {
					maps.Copy(r.trailer, r.body.caller.request.Trailer)
				}
				return 0, r.body.end
			}
			r.body.hold(chunk)
			r.unread = net.Buffers{chunk}
		}
	}
	n, _ := r.unread.Read(p) // Its io.EOF is only the end of what has come.
	return n, nil
}

func (r *replay) Close() error {
	r.closing.Do(func() { close(r.closed) })
	return nil
}
