package soak

import (
	"bytes"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"
)

// syncs stands between a member and whatever makes its writes durable: fsync and fdatasync for a
// directory, and PUT for S3.
type syncs struct {
	ailment atomic.Pointer[ailment] // nil while all is well
	calls   atomic.Int64
	// spoiled counts the calls that were failed or delayed, and full those that MinIO had no room for.
	spoiled, full atomic.Int64
}

// An ailment strikes one call in every few. It delays the call, or with no delay fails it.
type ailment struct {
	every int64
	delay time.Duration
}

// fails delays a call as need be, and reports whether it is to fail.
func (s *syncs) fails() bool {
	a := s.ailment.Load()
	if a == nil || s.calls.Add(1)%a.every != 0 {
		return false
	}
	s.spoiled.Add(1)
	time.Sleep(a.delay)
	return a.delay == 0
}

// proxy passes requests on to S3, and returns its own URL. Half of the PUTs that it fails have
// taken effect, and one that it delays does so even if its caller has given up.
func (s *syncs) proxy(t *testing.T, listener net.Listener, endpoint string) string {
	target, err := url.Parse(endpoint)
	must(t, err)
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host // It is signed.
		},
		ModifyResponse: func(reply *http.Response) error {
			if reply.StatusCode == http.StatusInsufficientStorage {
				s.full.Add(1)
			}
			return nil
		},
		Transport: &http.Transport{MaxIdleConnsPerHost: 16, DisableCompression: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPut {
			forward.ServeHTTP(w, r)
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r = r.WithContext(t.Context())
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !s.fails() {
			forward.ServeHTTP(w, r)
			return
		}
		if s.spoiled.Load()%2 == 0 {
			forward.ServeHTTP(httptest.NewRecorder(), r)
		}
		w.WriteHeader(http.StatusInternalServerError)
	})}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	t.Cleanup(func() { _ = server.Close() })
	return "http://" + listener.Addr().String()
}
