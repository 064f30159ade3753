package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// An exchange is the caller's side of one request. It keeps net/http from adding to the owner's answer.
type exchange struct {
	http.ResponseWriter
	// request is the server's own, which alone gets the trailers at the end of its body.
	request *http.Request
	unread  atomic.Bool // whether some of the body is yet to come
	// whole says that the answer is gRPC's status alone, which must end the stream in the frame of its headers.
	whole bool

	reading, writing stall
}

type exchangeKey struct{}

func newExchange(w http.ResponseWriter, r *http.Request) (*exchange, *http.Request) {
	e := &exchange{ResponseWriter: w, request: r}
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e))
	control := http.NewResponseController(w)
	e.reading.cut, e.writing.cut = control.SetReadDeadline, control.SetWriteDeadline
	if r.ContentLength == 0 {
		return e, r
	}
	if r.ProtoMajor == 1 {
		// Otherwise the start of an early answer would discard the rest of the body.
		_ = control.EnableFullDuplex() // It fails only where that is so already.
		e.unread.Store(true)
	}
	r.Body = &watchedBody{ReadCloser: r.Body, caller: e, framed: r.ContentLength < 0 && isGRPC(r.Header)}
	return e, r
}

// finish bounds what an HTTP/1.1 server does after the handler: it sends the rest, and reads what is left of the body.
func (e *exchange) finish() {
	e.reading.close()
	e.writing.close()
	if e.request.ProtoMajor == 1 { // These fail only if the connection has ended.
		_ = e.writing.cut(time.Now().Add(stallTimeout))
		if e.unread.Load() {
			_ = e.reading.cut(time.Now().Add(stallTimeout))
		}
	}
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
			e.writing.begin()
			defer e.writing.end()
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

func (e *exchange) Write(p []byte) (int, error) {
	e.reading.extend() // A caller that is being answered may be waiting for that before it sends more.
	e.writing.begin()
	defer e.writing.end()
	return e.ResponseWriter.Write(p)
}

// FlushError is for [http.ResponseController].
func (e *exchange) FlushError() error {
	if e.whole {
		return nil
	}
	e.writing.begin()
	defer e.writing.end()
	return http.NewResponseController(e.ResponseWriter).Flush()
}

type watchedBody struct {
	io.ReadCloser
	caller   *exchange
	framed   bool // whether it is a stream of gRPC's messages
	messages messages
}

func (b *watchedBody) Read(p []byte) (int, error) {
	if !b.framed || !b.messages.between() {
		b.caller.reading.begin()
		defer b.caller.reading.end()
	}
	n, err := b.ReadCloser.Read(p)
	if b.framed {
		b.messages.pass(p[:n])
	}
	if errors.Is(err, io.EOF) {
		b.caller.unread.Store(false)
	}
	return n, err
}
