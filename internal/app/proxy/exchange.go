package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
)

// An exchange is the caller's side of one request. It keeps net/http from adding to the owner's answer.
type exchange struct {
	http.ResponseWriter
	// request is the server's own, which alone gets the trailers at the end of its body.
	request *http.Request
	unread  atomic.Bool // whether some of the body is yet to come
	// whole says that the answer is gRPC's status alone, which must end the stream in the frame of its headers.
	whole bool
}

type exchangeKey struct{}

func newExchange(w http.ResponseWriter, r *http.Request) (*exchange, *http.Request) {
	e := &exchange{ResponseWriter: w, request: r}
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e))
	if r.ContentLength != 0 && r.ProtoMajor == 1 {
		// Otherwise the start of an early answer would discard the rest of the body.
		_ = http.NewResponseController(w).EnableFullDuplex() // It fails only where that is so already.
		e.unread.Store(true)
		r.Body = watchedBody{r.Body, &e.unread}
	}
	return e, r
}

func exchangeOf(r *http.Request) *exchange {
	e, _ := r.Context().Value(exchangeKey{}).(*exchange)
	return e
}

// Unwrap is for [http.ResponseController].
func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }

func (e *exchange) WriteHeader(status int) {
	if status < http.StatusOK {
		if status != http.StatusContinue { // The server says that itself, when the body is first read.
			e.ResponseWriter.WriteHeader(status)
		}
		return
	}
	header := e.Header()
	for _, name := range []string{"Content-Type", "Content-Length", "Date"} {
		if _, given := header[name]; !given {
			header[name] = nil // The server would make one up.
		}
	}
	if e.unread.Load() { // What is left of the body must not be taken for the next request.
		header.Set("Connection", "close")
	}
	e.whole = isGRPC(header) && header.Get("Grpc-Status") != ""
	e.ResponseWriter.WriteHeader(status)
	for name := range strings.SplitSeq(header.Get("Trailer"), ", ") {
		header.Del(name) // A header would be sent again with the trailer of its name.
	}
}

// FlushError is for [http.ResponseController].
func (e *exchange) FlushError() error {
	if e.whole {
		return nil
	}
	return http.NewResponseController(e.ResponseWriter).Flush()
}

type watchedBody struct {
	io.ReadCloser
	unread *atomic.Bool
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.unread.Store(false)
	}
	return n, err
}
