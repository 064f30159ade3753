// Package ui is the status page: static files, and the JSON that they read.
//
// The page changes nothing in the cluster, and loads nothing from elsewhere. Every answer has a
// bounded size, and what is costly to find out is shared among all who are looking. An object is
// not: it is read with each viewer's own rights. Keys and values leave here escaped, as the commands
// show them, and the scripts can only put them in text nodes.
package ui

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/base/recent"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

//go:embed assets
var assets embed.FS

// With Trusted Types on and no policy allowed, the browser refuses to parse any string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

const (
	// patience bounds one question to the cluster: the page would rather say what is stuck than wait for it.
	patience              = 3 * time.Second
	requestTimeout        = 45 * time.Second
	maxRequests, maxReads = 64, 16 // in flight
)

// Config is a node's ways into its cluster. They stay the caller's to close, after the page.
type Config struct {
	// Address is the node's own gRPC address.
	Address     string
	Client      *client.Client
	Pool        *rpc.Pool
	Coordinator coord.Coordinator
	// Anonymous has none of the node's rights. Users' data is read through it, with the viewer's token if the cluster
	// is Guarded by a secret.
	Anonymous *rpc.Pool
	Guarded   bool
}

// A Page serves the status page of one node.
type Page struct {
	Config
	requests *admit.Quota
	reads    *semaphore.Weighted
	closers  []func()

	overviews   *recent.Cache[struct{}, overview]
	listings    *recent.Cache[struct{}, tableList]
	methodLists *recent.Cache[struct{}, methodList]
	placements  *recent.Cache[struct{}, placement]
	bars        *recent.Cache[window, bar]
	histories   *recent.Cache[subject, []client.HistoryEntry]
	checker     *checker
}

// New returns a page. It does nothing until somebody looks.
func New(config Config) *Page {
	p := &Page{Config: config, reads: semaphore.NewWeighted(maxReads), checker: newChecker(config.Client.Admin().Check)}
	p.requests = admit.NewQuota("page", maxRequests, 1, "requests in flight")
	p.overviews = cached(p, 1, p.readOverview)
	p.listings = cached(p, 1, p.readTables)
	p.methodLists = cached(p, 1, p.readMethods)
	p.placements = cached(p, 1, p.readPlacement)
	p.bars = cached(p, maxCachedBars, p.readBar)
	p.histories = cached(p, maxCachedHistories, p.readHistory)
	return p
}

// cached makes the cost of an answer independent of how many are watching it.
func cached[K comparable, V any](p *Page, keys int, read func(context.Context, K) (V, error)) *recent.Cache[K, V] {
	policy := recent.Policy{Keys: keys, RefreshAfter: time.Second, StaleAfter: time.Second, ReadTimeout: requestTimeout}
	cache := recent.New(policy, func(ctx context.Context, key K) (none V, _ error) {
		if p.reads.Acquire(ctx, 1) != nil {
			return none, errBusy()
		}
		defer p.reads.Release(1)
		return read(ctx, key)
	})
	p.closers = append(p.closers, cache.Close)
	return cache
}

func errBusy() error {
	return region.Errorf(region.ErrUnavailable, "the page is still waiting for earlier answers from the cluster")
}

// Close abandons a running check, and every read.
func (p *Page) Close() error {
	p.checker.stop()
	for _, closeCache := range p.closers {
		closeCache()
	}
	return nil
}

// Mount adds the page at /, with what it needs under /assets/ and /api/.
func (p *Page) Mount(mux *http.ServeMux) {
	files, _ := fs.Sub(assets, "assets") // It refuses only a malformed name.
	for pattern, handler := range map[string]http.Handler{
		"GET /{$}":           http.FileServerFS(files),
		"GET /assets/{name}": http.FileServerFS(assets),
		"GET /api/overview":  answer(p, p.overview),
		"GET /api/tables":    answer(p, p.tables),
		"GET /api/placement": answer(p, p.placement),
		"GET /api/bar":       answer(p, p.bar),
		"GET /api/path":      answer(p, p.path),
		"GET /api/object":    p.asViewer(answer(p, p.object)),
		"GET /api/methods":   answer(p, p.methods),
		"GET /api/history":   answer(p, p.history),
		"GET /api/check":     answer(p, p.checker.latest),
		"POST /api/check":    http.NewCrossOriginProtection().Handler(answer(p, p.checker.start)),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", contentPolicy)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Referrer-Policy", "no-referrer")
			w.Header().Set("Cache-Control", "no-store")
			handler.ServeHTTP(w, r)
		})
	}
}

// answer serves what read returns as JSON.
func answer[T any](p *Page, read func(context.Context, url.Values) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := p.requests.Take(1); err != nil {
			refuse(w, err)
			return
		}
		defer p.requests.Give(1)
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		reply, err := read(ctx, r.URL.Query())
		if err != nil {
			refuse(w, err)
			return
		}
		writeJSON(w, http.StatusOK, reply)
	}
}

func refuse(w http.ResponseWriter, err error) {
	writeJSON(w, region.HTTPStatus(err), map[string]string{"error": rpc.KindName(err), "message": err.Error()})
}

func writeJSON[T any](w http.ResponseWriter, status int, reply T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply) // The caller has gone.
}

// message is for the part of an answer that failed while the rest did not.
func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
