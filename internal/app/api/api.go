// Package api is the HTTP and JSON API, which openapi.yaml describes.
//
// It only translates. Each request becomes one call of the node's own gateway, through its gRPC port and
// with the caller's token, so rights, limits and metrics are those of that port. A watch is a series of such calls.
package api

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/app/show"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

//go:embed openapi.yaml
var description []byte

// Config says whom the API serves.
type Config struct {
	// Secret says whether the cluster has one.
	Secret bool
	// Origins are those whose pages may use the API. Each has passed [CheckOrigin].
	Origins []string
	Limits  admit.Limits
}

type api struct {
	Config
	gateway   wire.GatewayClient
	relay     wire.WatchRelayClient
	streams   *admit.Quota
	held      *admit.Quota
	arguments *admit.Arguments
	sites     *http.CrossOriginProtection
}

// New returns the API. The connection must add no token of its own.
func New(node grpc.ClientConnInterface, config Config) http.Handler {
	held := admit.NewQuota("API", maxHeldMiB, admit.MiB, "MiB of requests in flight")
	a := &api{
		Config: config, gateway: wire.NewGatewayClient(node), relay: wire.NewWatchRelayClient(node),
		streams: admit.NewQuota("API", config.Limits.EventStreams(), 1, "watchers (--max-watchers, or an eighth of the limit on open files)"),
		held:    held, arguments: admit.NewArguments(maxHeldMiB * admit.MiB), sites: http.NewCrossOriginProtection(),
	}
	mux := http.NewServeMux()
	mux.Handle("GET /v1/locate", answer(a, a.locate, "table", "key", "refused_epoch"))
	mux.Handle("GET /v1/routes", answer(a, a.routes, "table", "from", "to", "limit"))
	mux.Handle("GET /v1/rows", answer(a, a.rows, "table", "from", "to", "limit"))
	mux.Handle("GET /v1/row", answer(a, a.get, "table", "key"))
	mux.Handle("PUT /v1/row", answer(a, a.put, "table", "key", "if_version"))
	mux.Handle("DELETE /v1/row", answer(a, a.delete, "table", "key", "if_version"))
	mux.Handle("POST /v1/call", answer(a, a.call, "table", "key", "method"))
	mux.HandleFunc("GET /v1/watch", a.watch)
	mux.HandleFunc("GET /v1/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(description) // The caller has gone.
	})
	mux.Handle("/", unmatched(mux))
	return a.shared(mux)
}

// Starting answers in the API's place until its node has started.
func Starting(w http.ResponseWriter, _ *http.Request) {
	writeError(w, region.Errorf(region.ErrUnavailable, "this node is still starting"))
}

// unmatched answers in JSON what mux would answer in plain text. The kind tells a wrong path from a missing row.
func unmatched(mux *http.ServeMux) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var verbs []string
		other := *r
		for _, other.Method = range []string{http.MethodDelete, http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut} {
			if _, pattern := mux.Handler(&other); pattern != r.Pattern {
				verbs = append(verbs, other.Method)
			}
		}
		if len(verbs) == 0 {
			writeJSON(w, http.StatusNotFound, show.ErrorOf(invalid("there is no path %.100q; /v1/openapi.yaml lists them", r.URL.Path)))
			return
		}
		allowed := strings.Join(verbs, ", ")
		w.Header().Set("Allow", allowed)
		writeJSON(w, http.StatusMethodNotAllowed, show.ErrorOf(invalid("%s takes %s, not %.20q", r.URL.Path, allowed, r.Method)))
	}
}

// answer serves what an operation returns, which takes only the parameters named.
func answer[Reply any](a *api, operation func(context.Context, *request) (Reply, error), parameters ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var reply Reply
		err := a.check(w, r, parameters, func(ctx context.Context, parsed *request) (err error) {
			reply, err = operation(ctx, parsed)
			return err
		})
		if err != nil {
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, reply)
	}
}

func writeError(w http.ResponseWriter, err error) {
	status := region.HTTPStatus(err)
	if _, own := errors.AsType[method.OwnError](err); own {
		status = http.StatusUnprocessableEntity // The status of its kind would pass for the API's own word.
	} else if errors.Is(err, region.ErrStaleRoute) {
		status = http.StatusServiceUnavailable
	}
	writeJSON(w, status, show.ErrorOf(err))
}

// check serves a request that is allowed and well formed. Its body counts as held until serve returns.
func (a *api) check(w http.ResponseWriter, r *http.Request, parameters []string, serve func(context.Context, *request) error) error {
	unsafe := *r
	unsafe.Method = http.MethodPost // The check lets any GET pass.
	if !a.fromNamedOrigin(r) && a.sites.Check(&unsafe) != nil {
		return errOtherSite
	}
	// A page whose own name has been made to resolve to this machine is not from another site.
	if host := (&url.URL{Host: r.Host}).Hostname(); !a.Secret && !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
		return region.Errorf(region.ErrDenied, "in a cluster with no secret, the API answers only to localhost and loopback addresses, not to %.100q", host)
	}
	ctx := r.Context()
	if token := r.Header.Get("Authorization"); rpc.CheckToken(token) != nil {
		return region.Errorf(region.ErrDenied, "the token is not printable ASCII")
	} else if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", token)
	}
	body := heldBody{quota: a.held}
	defer body.release()
	parsed, err := parse(w, r, parameters, &body)
	if err != nil {
		return err
	}
	return serve(ctx, parsed)
}

func setHeaders(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

func writeJSON[T any](w http.ResponseWriter, status int, reply T) {
	setHeaders(w, "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // The caller has gone.
}
