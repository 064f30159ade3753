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
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/app/api"
	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxHeaderBytes     = 16 << 10
	maxAPIHeaderBytes  = maxHeaderBytes + 6*region.MaxKeyBytes // A query may have two keys, percent-encoded.
	maxBodyBytes       = 1 << 20
	httpReadTimeout    = 10 * time.Second
	httpWriteTimeout   = time.Minute
	httpIdleConnection = time.Minute
)

// probes are answered from the start, so that a node which waits for ZooKeeper is seen to be alive.
func (n *Node) probes(web binding) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", probe(n.unhealthy))
	mux.HandleFunc("GET /readyz", probe(n.unready))
	mux.Handle("GET /metrics", n.underOwnName(web, http.HandlerFunc(n.serveMetrics)))
	mux.Handle("/", n.underOwnName(web, http.HandlerFunc(n.serveSite)))
	return http.MaxBytesHandler(mux, maxBodyBytes)
}

// underOwnName refuses a request for another host's name, in a cluster with no secret. Otherwise a web page whose
// own name has been made to resolve to this machine could read the answers. An address cannot be used in that way.
func (n *Node) underOwnName(b binding, handler http.Handler) http.Handler {
	if n.config.Secrets != nil {
		return handler
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		address := net.ParseIP(host)
		named := strings.EqualFold(host, "localhost") || strings.EqualFold(host, b.advertisedHost)
		if !named && !address.IsLoopback() && (address == nil || b.loopback()) {
			http.Error(w, "in a cluster with no secret, this port answers only to its own name or address", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// anonymousPool returns connections that have none of the node's rights.
func (n *Node) anonymousPool(options ...grpc.DialOption) *rpc.Pool {
	if n.config.Certificates != nil {
		options = append(options, n.config.Certificates.DialOption())
	}
	pool := rpc.NewPool(rpc.Credentials{}, options...)
	n.cleanups = append(n.cleanups, pool.Close)
	return pool
}

// newAPI gives the API a way to the node's own port that has none of the node's rights.
func (n *Node) newAPI() http.Handler {
	pool := n.anonymousPool(n.gatewayShortcut())
	config := api.Config{Secret: n.config.Secrets != nil, Origins: n.config.APIOrigins, Limits: n.config.Limits}
	return tracing.Handler("HTTP", api.New(admit.Replies(pool.Conn(n.Address()), n.limits()), config))
}

func (n *Node) listenHTTP(ctx context.Context, b binding, bound *admit.Connections, headerBytes int, handler http.Handler) (address string, drain func(context.Context), _ error) {
	listener, address, err := b.listen(ctx)
	if err != nil {
		return "", nil, err
	}
	listener = bound.Bound(listener)
	if n.config.Certificates != nil {
		listener = tls.NewListener(listener, n.config.Certificates.Server())
	}
	requests, hangUp := context.WithCancel(n.over)
	server := &http.Server{
		Handler:        handler,
		MaxHeaderBytes: headerBytes,
		ReadTimeout:    httpReadTimeout, ReadHeaderTimeout: httpReadTimeout, WriteTimeout: httpWriteTimeout, IdleTimeout: httpIdleConnection,
		BaseContext: func(net.Listener) context.Context { return requests },
		ErrorLog:    slog.NewLogLogger(n.config.Logger.Handler(), slog.LevelDebug),
	}
	drain = api.Drainable(server, listener)
	served := make(chan struct{})
	go func() {
		defer close(served)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) && !n.leaving.Load() {
			n.end(fmt.Errorf("serving %s: %w", address, err))
		}
	}()
	n.closeHTTP = append(n.closeHTTP, func() {
		hangUp()
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // It only repeats what closing the listener said.
		}
		<-served
	})
	return address, drain, nil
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

// pages returns every route but the probes and the metrics. The gate stands in front of them all, so none can be forgotten.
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

func (n *Node) serveSite(w http.ResponseWriter, r *http.Request) {
	if !n.started.Load() {
		http.Error(w, "this node is still starting", http.StatusServiceUnavailable)
		return
	}
	n.site.ServeHTTP(w, r)
}

func (n *Node) serveAPI(w http.ResponseWriter, r *http.Request) {
	if !n.started.Load() {
		api.Starting(w, r)
		return
	}
	n.api.ServeHTTP(w, r)
}
