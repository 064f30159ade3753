package proxy

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	dialTimeout = 2 * time.Second
	// idleTimeout is shorter than that of common servers, so that a request seldom meets an owner's closing.
	idleTimeout = 500 * time.Millisecond
	// maxResends bounds how often a request that was not read is sent again with no pause and no lookup.
	maxResends = 4
	// While an owner is silent, the index is asked this often whether it still has the key.
	checkEvery     = time.Second
	maxRefusalText = 1 << 10
	detailsHeader  = "Grpc-Status-Details-Bin"
)

// A router is the transport that finds each request's owner.
type router struct {
	Config
	table      *client.Table
	beneath    *session.Table
	http, grpc *http.Transport
	room       *admit.Quota // for the bodies that are held
	refusals   prometheus.Counter
	complaints rate.Sometimes
	checks     sync.Map // from a watchedRoute to the func() bool that says if it has been replaced
}

// An unsent error is of a request that no owner has read.
type unsent struct{ error }

func (u unsent) Unwrap() error { return u.error }

func newRouter(config Config, refusals prometheus.Counter) *router {
	transport := func(http2 bool) *http.Transport {
		secure := config.OwnerTLS.Clone()
		if http2 && secure != nil {
			secure.NextProtos = []string{"h2"}
		}
		marked := func(ctx context.Context, network, address string) (net.Conn, error) {
			return dialOwner(ctx, network, address, secure)
		}
		t := &http.Transport{
			Proxy: sendOnce, DialContext: marked, DialTLSContext: marked, DisableCompression: true, Protocols: &http.Protocols{},
			MaxIdleConns: 1024, MaxIdleConnsPerHost: 256, IdleConnTimeout: idleTimeout, ExpectContinueTimeout: time.Second,
		}
		if http2 { // Its owners say which streams they have read before they close a connection.
			t.Proxy, t.IdleConnTimeout = nil, time.Minute
			t.HTTP2 = &http.HTTP2Config{WriteByteTimeout: stallTimeout} // No context ends a write to a frozen owner.
		}
		t.Protocols.SetHTTP1(!http2)
		t.Protocols.SetHTTP2(http2)
		t.Protocols.SetUnencryptedHTTP2(http2)
		return t
	}
	return &router{
		Config: config, table: config.Client.Table(config.Table), beneath: config.Client.Session().Table(config.Table),
		http: transport(false), grpc: transport(true), refusals: refusals, complaints: rate.Sometimes{Interval: time.Second},
		room: admit.NewQuota("proxy", maxHeldMiB, admit.MiB, "MiB of bodies"),
	}
}

type triedKey struct{}

// sendOnce is asked before each try of a transport, which would repeat a GET whose connection broke after it was sent.
func sendOnce(r *http.Request) (*url.URL, error) {
	if tried, ok := r.Context().Value(triedKey{}).(*atomic.Bool); ok && tried.Swap(true) {
		return nil, errors.New("the connection broke")
	}
	return nil, nil //nolint:nilnil // It means no proxy.
}

func (ro *router) close() {
	ro.http.CloseIdleConnections()
	ro.grpc.CloseIdleConnections()
}

func (ro *router) keyOf(r *http.Request) (string, error) {
	where, keys := "header "+ro.KeyHeader, r.Header.Values(ro.KeyHeader)
	if ro.KeyParam != "" {
		where, keys = "parameter "+ro.KeyParam, r.URL.Query()[ro.KeyParam]
	}
	switch {
	case len(keys) != 1:
		return "", region.Errorf(region.ErrInvalid, "a request needs one key, in the %s; this has %d", where, len(keys))
	case !strings.HasSuffix(strings.ToLower(ro.KeyHeader), "-bin"):
		return keys[0], nil
	}
	key, err := decodeBinary(keys[0])
	if err != nil {
		return "", region.Errorf(region.ErrInvalid, "the %s is not in base64", where)
	}
	return string(key), nil
}

func decodeBinary(header string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(header, "="))
}

func (ro *router) RoundTrip(r *http.Request) (answer *http.Response, _ error) {
	key, err := ro.keyOf(r)
	if err == nil {
		err = region.CheckKey(ro.Table, key)
	}
	if err != nil {
		return nil, err
	}
	if strings.Contains(r.URL.RequestURI(), " ") { // HTTP/2 lets it through, and it would break a line of HTTP/1.1.
		return nil, region.Errorf(region.ErrInvalid, "the path or the query has a space that is not percent-encoded")
	}
	body, err := holdBody(r, ro.room)
	if err != nil {
		return nil, err
	}
	defer body.letGo()
	var spent error // a refusal that came too late to repeat the request
	err = ro.table.Do(r.Context(), key, func(ctx context.Context, route region.Route) (err error) {
		if route.Endpoint == "" {
			return errNoGroup
		}
		for resends := 0; ; resends++ {
			answer, err = ro.attempt(ctx, r, key, body, route) //nolint:bodyclose // It is returned.
			if !errors.Is(err, errUnread) || resends == maxResends || !body.rewind() {
				break
			}
			ro.refusals.Inc()
		}
		if !session.Transient(err) {
			return err
		}
		if ro.refusals.Inc(); !body.rewind() {
			ro.table.Invalidate(route)
			spent, err = errSpent, nil
		}
		return err
	})
	return answer, cmp.Or(spent, ro.forCaller(err))
}

var (
	errNoGroup = region.Errorf(region.ErrInvalid, "the table is in no group, so no program serves it; for its rows, see --api")
	errSpent   = region.Errorf(region.ErrUnavailable, "the owner did not take the request; the proxy could not hold the body, so send it again")
)

// forCaller keeps only the kind of an error from the cluster or from an owner. Its text and its routes name
// regions by their first keys, which belong to other callers.
func (ro *router) forCaller(err error) error {
	if err == nil || errors.Is(err, errNoGroup) {
		return err
	}
	ro.complaints.Do(func() { ro.Log.Warn("a request was not passed on", "error", err) })
	kind := rpc.KindName(err)
	return rpc.Error(&wire.Error{Kind: kind, Message: "no answer from the key's owner (" + kind + "); the proxy's log says why"})
}

func (ro *router) attempt(ctx context.Context, r *http.Request, key string, body *heldBody, route region.Route) (_ *http.Response, err error) {
	ctx, span := tracing.Start(ctx, tracing.Step{Name: "forward", Kind: trace.SpanKindClient})
	span.Set("server.address", route.Endpoint)
	defer func() { span.End(rpc.Outcome(err)) }()
	ctx, cancel := context.WithCancelCause(ctx) // Once there is an answer, the caller's own context ends it.
	out, transport := r.WithContext(context.WithValue(ctx, triedKey{}, new(atomic.Bool))), ro.http
	out.URL = new(*r.URL)
	if parent, _ := tracing.Headers(ctx); parent != "" {
		out.Header = r.Header.Clone() // An earlier attempt may still be reading it.
		out.Header.Set(tracing.ParentHeader, parent)
	}
	body.open(out)
	if out.URL.Scheme, out.URL.Host = "http", route.Endpoint; ro.OwnerTLS != nil {
		out.URL.Scheme = "https"
	}
	if isGRPC(r.Header) {
		if transport = ro.grpc; out.Body == nil { // Or the transport would repeat it after a reset.
			out.Body = io.NopCloser(strings.NewReader(""))
		}
	}
	silence := ro.watchOwner(ctx, key, route, cancel)
	answer, err := send(transport, out, cancel)
	if err == nil {
		silence.watch(ctx, answer)
		if err = refusalIn(answer); err == nil {
			return answer, nil
		}
		defer answer.Body.Close()
	} else if _, ok := errors.AsType[unsent](err); ok {
		err = fmt.Errorf("%w: %w", region.Errorf(region.ErrUnavailable, "cannot reach %s", route.Endpoint), err)
	} else {
		err = region.Errorf(region.ErrUnknownOutcome, "no answer from %s: %v", route.Endpoint, cmp.Or(context.Cause(ctx), err))
	}
	cancel(err)
	return nil, err
}

// refusalIn returns an error if the answer promises that nothing was done.
func refusalIn(answer *http.Response) error {
	if answer.StatusCode == http.StatusMisdirectedRequest {
		text, _ := io.ReadAll(io.LimitReader(answer.Body, maxRefusalText)) // The status is enough.
		return region.HTTPError(answer.StatusCode, strings.TrimSpace(string(text)))
	}
	// A gRPC call that is refused has its trailers in place of headers.
	if header := answer.Header.Get(detailsHeader); header != "" {
		var s statuspb.Status
		if details, err := decodeBinary(header); err == nil && proto.Unmarshal(details, &s) == nil {
			if err := rpc.Recover(status.ErrorProto(&s)); session.Transient(err) {
				return err
			}
		}
	}
	return nil
}
