package api

import (
	"errors"
	"io"
	"net/http"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// maxBodyBytes holds the largest row, with every byte of it escaped.
	maxBodyBytes = 6*region.MaxRowBytes + 64<<10
	// maxHeldMiB bounds the bodies of all the requests in flight.
	maxHeldMiB = 64
	// firstBodyBytes is the room that a body has before any of it has come.
	firstBodyBytes = 512
)

// A heldBody is a request's body in memory. All of its capacity counts against the quota, until its release.
type heldBody struct {
	quota *admit.Quota
	bytes []byte
}

// read takes room as the bytes come, whatever length was declared, so a caller holds little more than it has sent.
// It never waits for room, since half-read bodies would wait for each other. One that is refused frees its part at once.
func (b *heldBody) read(w http.ResponseWriter, r *http.Request) error {
	if r.ContentLength == 0 {
		return nil
	}
	source, most := http.MaxBytesReader(w, r.Body, maxBodyBytes), maxBodyBytes
	if r.ContentLength > 0 {
		most = int(min(r.ContentLength, maxBodyBytes))
	}
	for {
		if size := len(b.bytes); size == cap(b.bytes) {
			// The byte past the most is for the read that finds the end.
			if err := b.grow(min(size/2+firstBodyBytes, max(most-size, 0)+1)); err != nil {
				b.release()
				if size > 0 {
					// A caller who is cut off while it sends may never see that nothing was done.
					_, _ = io.Copy(io.Discard, source)
				}
				return err
			}
		}
		n, err := source.Read(b.bytes[len(b.bytes):cap(b.bytes)])
		b.bytes = b.bytes[:len(b.bytes)+n]
		if _, large := errors.AsType[*http.MaxBytesError](err); large {
			return invalid("the body is past the limit of %d bytes", maxBodyBytes)
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return invalid("cannot read the body: %v", err)
		}
	}
}

func (b *heldBody) grow(by int) error {
	if err := b.quota.Take(int64(by)); err != nil {
		return err
	}
	b.bytes = append(make([]byte, 0, cap(b.bytes)+by), b.bytes...)
	return nil
}

func (b *heldBody) release() {
	b.quota.Give(int64(cap(b.bytes)))
	b.bytes = nil
}
