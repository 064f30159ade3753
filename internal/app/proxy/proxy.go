// Package proxy passes HTTP and gRPC requests to the endpoints that own their keys.
//
// It repeats a request only if that is known not to have been done: the owner provably never read it, or
// refused it with 421, or over gRPC as stale or unavailable. Any other answer is the caller's.
package proxy

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// DefaultRequests is the default of [Config.MaxRequests].
const DefaultRequests = 4096

const (
	// errorHeader has the kind of an error that is the proxy's own, and not an owner's answer.
	errorHeader = "Rootmeta-Error"
	// flushEvery bounds how long a part of an answer of known length waits for the rest.
	flushEvery = 10 * time.Millisecond
)

// Config says what to proxy.
type Config struct {
	Client *client.Client
	Table  string
	// One of these names where a request has its key. A header whose name ends in -bin is in base64, as in gRPC.
	KeyHeader, KeyParam string
	// TrustForwarded passes on what a caller says of where a request came from. It is for a proxy behind another.
	TrustForwarded bool
	// OwnerTLS, if set, is how the owners are called.
	OwnerTLS    *tls.Config
	MaxRequests int
	Metrics     prometheus.Registerer
	Log         *slog.Logger
}

// A Proxy is an HTTP handler.
type Proxy struct {
	config   Config
	reverse  http.Handler
	router   *router
	inFlight *admit.Quota
	took     prometheus.Histogram
	outcomes *prometheus.CounterVec
}

// New returns a proxy.
func New(config Config) *Proxy {
	metrics := promauto.With(config.Metrics)
	p := &Proxy{
		config: config,
		outcomes: metrics.NewCounterVec(prometheus.CounterOpts{Name: "rootmeta_proxy_requests_total",
			Help: "Requests, as ok if an owner answered, or else by the kind of error."}, []string{"outcome"}),
		took: metrics.NewHistogram(prometheus.HistogramOpts{Name: "rootmeta_proxy_duration_seconds",
			Help: "Time taken by a request, to the end of its answer.", Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9)}),
	}
	p.router = newRouter(config, metrics.NewCounter(prometheus.CounterOpts{Name: "rootmeta_proxy_refusals_total", Help: "Attempts that an owner refused, or that did not reach it."}))
	p.inFlight = admit.NewQuota("proxy", cmp.Or(config.MaxRequests, DefaultRequests), 1, "requests in flight (--max-requests)")
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "rootmeta_proxy_in_flight", Help: "Requests and streams in flight."}, func() float64 { return float64(p.inFlight.Used()) })
	ok := p.outcomes.WithLabelValues("ok")
	p.reverse = tracing.Handler("proxy "+config.Table, &httputil.ReverseProxy{
		Rewrite: p.rewrite, FlushInterval: flushEvery,
		ModifyResponse: func(*http.Response) error {
			ok.Inc()
			return nil
		},
		Transport: p.router, ErrorHandler: p.refuse, BufferPool: &buffers{},
		ErrorLog: slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug),
	})
	return p
}

// Close ends the idle connections to owners.
func (p *Proxy) Close() { p.router.close() }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	caller, r := newExchange(w, r)
	defer caller.finish()
	if err := p.inFlight.Take(1); err != nil {
		p.refuse(caller, r, err)
		return
	}
	defer p.inFlight.Give(1)
	began := time.Now()
	defer func() { p.took.Observe(time.Since(began).Seconds()) }()
	p.reverse.ServeHTTP(caller, r)
}

func isGRPC(h http.Header) bool {
	kind, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	return kind == "application/grpc" || strings.HasPrefix(kind, "application/grpc+")
}

// refuse answers in the caller's protocol.
func (p *Proxy) refuse(w http.ResponseWriter, r *http.Request, err error) {
	p.outcomes.WithLabelValues(rpc.KindName(err)).Inc()
	if !isGRPC(r.Header) {
		w.Header().Set(errorHeader, rpc.KindName(err))
		http.Error(w, err.Error(), region.HTTPStatus(err))
		return
	}
	s := status.Convert(rpc.Portable(err))
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(int(s.Code())))
	w.Header().Set("Grpc-Message", url.PathEscape(s.Message()))
	if details, err := proto.Marshal(s.Proto()); err == nil {
		w.Header().Set(detailsHeader, base64.RawStdEncoding.EncodeToString(details))
	}
}

// buffers spare each answer the 32 KiB that copying it takes.
type buffers struct{ pool sync.Pool }

const bufferBytes = 32 << 10

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferBytes)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferBytes]byte)(buffer)) }
