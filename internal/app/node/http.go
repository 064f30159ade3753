package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"time"
)

const (
	maxHeaderBytes     = 16 << 10
	maxBodyBytes       = 1 << 20
	httpReadTimeout    = 10 * time.Second
	httpWriteTimeout   = time.Minute
	httpIdleConnection = time.Minute
)

// listenHTTP answers the probes from now on, so that a node which waits for ZooKeeper is seen to be alive.
func (n *Node) listenHTTP(ctx context.Context, b binding) error {
	listener, address, err := b.listen(ctx)
	if err != nil {
		return err
	}
	n.httpAddress = address
	listener = newHTTPConnections(n.config.Logger).bound(listener)
	if n.config.Certificates != nil {
		listener = tls.NewListener(listener, n.config.Certificates.Server())
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", probe(n.Err))
	mux.HandleFunc("GET /readyz", probe(n.unready))
	mux.HandleFunc("/", n.servePage)
	requests, hangUp := context.WithCancel(n.over)
	server := &http.Server{
		Handler:        http.MaxBytesHandler(mux, maxBodyBytes),
		MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout:    httpReadTimeout, ReadHeaderTimeout: httpReadTimeout, WriteTimeout: httpWriteTimeout, IdleTimeout: httpIdleConnection,
		BaseContext: func(net.Listener) context.Context { return requests },
		ErrorLog:    slog.NewLogLogger(n.config.Logger.Handler(), slog.LevelDebug),
	}
	served := make(chan struct{})
	go func() {
		defer close(served)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.end(fmt.Errorf("serving %s: %w", address, err))
		}
	}()
	n.closeHTTP = func() {
		hangUp()
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // It only repeats what closing the listener said.
		}
		<-served
	}
	return nil
}

// probe says yes or no and never why, since anybody may ask.
func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if check() != nil {
			http.Error(w, "no", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // The caller has gone.
	}
}

// pages returns every route but the probes. The gate stands in front of them all, so none can be forgotten.
func (n *Node) pages() http.Handler {
	mux := http.NewServeMux()
	n.mountPages(mux)
	gate := n.instances[0].gate
	if n.config.Pprof {
		profiles := http.NewServeMux()
		profiles.HandleFunc("/debug/pprof/", pprof.Index)
		profiles.HandleFunc("/debug/pprof/profile", pprof.Profile)
		profiles.HandleFunc("/debug/pprof/trace", pprof.Trace)
		if gate != nil {
			mux.Handle("GET /debug/pprof/", gate.Profiles(profiles))
		} else {
			mux.Handle("GET /debug/pprof/", profiles)
		}
	}
	if gate == nil {
		return mux
	}
	return gate.Page(mux)
}

func (n *Node) servePage(w http.ResponseWriter, r *http.Request) {
	if !n.started.Load() {
		http.Error(w, "this node is still starting", http.StatusServiceUnavailable)
		return
	}
	n.site.ServeHTTP(w, r)
}
