package metrics_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/metrics"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, scrape string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)^" + pattern + "$").MatchString(scrape) {
			t.Errorf("no line matches %s", pattern)
		}
	}
}

func scrapeOf(r *metrics.Registry) string {
	recorder := httptest.NewRecorder()
	r.Handler().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return recorder.Body.String()
}

func TestCallsAreCountedByOutcomeWithoutAllocating(t *testing.T) {
	r := metrics.New()
	intercept, info := r.Interceptor("a:1"), &grpc.UnaryServerInfo{FullMethod: wire.Index_Lookup_FullMethodName}
	stale := region.Errorf(region.ErrStaleRoute, "moved")
	reply := &wire.LookupResponse{Answers: []*wire.Answer{{}, {Error: rpc.WireError(stale)}}}
	for _, err := range []error{nil, stale, context.Canceled} {
		handler := func(context.Context, any) (any, error) { return reply, err }
		if n := testing.AllocsPerRun(99, func() { _, _ = intercept(t.Context(), nil, info, handler) }); n != 0 {
			t.Errorf("a call that ends in %v allocates %v times", err, n)
		}
	}
	expect(t, scrapeOf(r),
		`rootmeta_requests_total{method="Rows/Get",outcome="damaged",server="a:1"} 0`,
		`rootmeta_requests_total{method="Index/Lookup",outcome="ok",server="a:1"} 100`,
		`rootmeta_requests_total{method="Index/Lookup",outcome="stale_route",server="a:1"} 100`,
		`rootmeta_requests_total{method="Index/Lookup",outcome="canceled",server="a:1"} 100`,
		`rootmeta_request_duration_seconds_count{method="Index/Lookup",server="a:1"} 300`,
		`rootmeta_stale_routes_total{server="a:1"} 200`)
	if strings.Contains(scrapeOf(metrics.New()), "a:1") {
		t.Error("two registries share their series")
	}
}

func TestAClustersMetrics(t *testing.T) {
	ctx := t.Context()
	ping := object.NewQuery[string, string]("pings", "ping")
	handlers, err := method.NewSet([]object.Handler{ping.Handle(func(_ context.Context, _ *object.Object, text string) (string, error) { return text, nil })})
	must(t, err)
	n, err := node.StartStandalone(ctx, node.Config{Handlers: handlers, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Data: t.TempDir(), Servers: 1})
	must(t, err)
	defer n.Crash()
	c, err := client.Dial(ctx, n.Address())
	must(t, err)
	defer c.Close()
	_, err = ping.Call(ctx, c, "secret", "secret")
	must(t, err)
	must(t, c.Admin().CreateTable(ctx, "secret1", client.TableSpec{Regions: 5}))
	must(t, c.Admin().CreateTable(ctx, "secret2", client.TableSpec{Regions: 7, Group: "secret3"}))
	_, err = c.Table("secret1").Put(ctx, "secret4", map[string]string{"c": "v"})
	must(t, err)
	_, err = c.Admin().Checkpoint(ctx, "secret1")
	must(t, err)

	reply, err := http.Get("http://" + n.HTTPAddress() + "/metrics")
	must(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	must(t, err)
	scrape, master, server := string(body), `{server="`+n.Address()+`"}`, `{server="`+n.Addresses()[1]+`"}`

	t.Run("tell its state", func(t *testing.T) {
		expect(t, scrape,
			`rootmeta_master_leading`+master+` 1`, `rootmeta_lease_held`+server+` 1`, `rootmeta_regions_served`+server+` 9`,
			`rootmeta_messages_failed{server="[^"]+",table="pings"} 0`,
			`rootmeta_regions_unassigned 7`, `rootmeta_index_readable 1`, `rootmeta_region_servers{state="up"} 2`,
			`rootmeta_journal_write_duration_seconds_count`+server+` [1-9]\d*`, `rootmeta_checkpoint_duration_seconds_count`+server+` 1`)
	})
	t.Run("follow the conventions", func(t *testing.T) {
		problems, err := promlint.New(strings.NewReader(scrape)).Lint()
		if err != nil || len(problems) > 0 {
			t.Error(problems, err)
		}
	})
	t.Run("hold no text of a user's", func(t *testing.T) {
		if line := regexp.MustCompile(".*secret.*").FindString(scrape); line != "" {
			t.Error(line)
		}
	})
}
