package contract

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/metrics"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
)

var (
	typeLine  = regexp.MustCompile(`(?m)^# TYPE (rootmeta_\w+) (\w+)\n\w+(?:\{(.*)\})? `)
	labelName = regexp.MustCompile(`(\w+)="`)
)

// httpRecord asks a running node for each route and each metric that the source names. The routes
// under /api/ and /assets/ are the page's own.
func httpRecord(t *testing.T) (lines []string) {
	n := harness.Standalone(t, node.Config{Handlers: counters(t), Servers: 2, HTTP: "127.0.0.1:0", Pprof: true}).Node
	must(t, second(storm.Add.Call(t.Context(), n.Client(), "k", false)))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	// await returns a page once it is there, and has all that is wanted.
	await := func(path string, wanted ...string) string {
		for ; ; time.Sleep(10 * time.Millisecond) {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.HTTPAddress()+path, nil)
			must(t, err)
			reply, err := http.DefaultClient.Do(request)
			if err != nil {
				t.Fatalf("waiting for %q: %v", wanted, err)
			}
			body, err := io.ReadAll(reply.Body)
			must(t, errors.Join(err, reply.Body.Close()))
			wanted = slices.DeleteFunc(wanted, func(text string) bool { return bytes.Contains(body, []byte(text)) })
			if reply.StatusCode == http.StatusOK && len(wanted) == 0 {
				return string(body)
			}
		}
	}
	for _, route := range append(literals(t, "internal/app/node", `^GET /`), literals(t, "internal/app/ui", `^GET /`)...) {
		if path := strings.TrimSuffix(route[len("GET "):], "{$}"); !strings.HasPrefix(path, "/api/") && !strings.HasPrefix(path, "/assets/") {
			await(path)
			lines = append(lines, "GET "+path)
		}
	}
	lines = append(lines, literals(t, "internal/app/api", `^[A-Z]+ /v1/`)...) // Their own tests call them.
	must(t, second(session.CallMaster(ctx, n.Client().Session(), "note", wire.AdminClient.Note, &wire.AuditEvent{Action: audit.Savepoint, Outcome: "ok"})))
	deployed := deployedMetrics(t)
	for _, name := range literals(t, "internal/app/metrics", `^rootmeta_\w+$`) {
		scrape := deployed
		if !strings.Contains(scrape, "# TYPE "+name+" ") {
			scrape = await("/metrics", "# TYPE "+name+" ")
		}
		for _, m := range typeLine.FindAllStringSubmatch(scrape, -1) {
			if m[1] != name {
				continue
			}
			lines = append(lines, fmt.Sprintf("metric %s: %s", name, m[2]))
			for _, label := range labelName.FindAllStringSubmatch(m[3], -1) {
				lines = append(lines, fmt.Sprintf("metric %s: label %s", name, label[1]))
			}
		}
	}
	return lines
}

// deployedMetrics returns those that need a certificate and a bucket.
func deployedMetrics(t *testing.T) string {
	cert, key := fixture.Certificate(t)
	certificates, err := rpc.LoadCertificates(cert, key, cert, nil)
	must(t, err)
	r, scrape := metrics.New(), httptest.NewRecorder()
	r.AddProcess(func() bool { return true }, certificates)
	must(t, r.Store(store.WithoutAppend(store.NewMemory())).Create(t.Context(), "file", nil))
	r.Handler().ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return scrape.Body.String()
}
