package trace_test

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rootmeta/rootmeta/internal/app/otlp"
	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/server"
)

func TestTheVariablesDecide(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT"
	for name, test := range map[string]struct {
		variables []string // URL stands for the collector's
		service   string   // empty if nothing is exported
		on, grpc  bool
		warns     bool
	}{
		"none":              {},
		"no endpoint":       {variables: []string{"SERVICE_NAME", "shop"}},
		"disabled":          {variables: []string{endpoint, "URL", "SDK_DISABLED", "TRUE"}},
		"no exporter":       {variables: []string{endpoint, "URL", "TRACES_EXPORTER", "none"}},
		"another exporter":  {variables: []string{endpoint, "URL", "TRACES_EXPORTER", "zipkin"}, warns: true},
		"another protocol":  {variables: []string{endpoint, "URL", "EXPORTER_OTLP_PROTOCOL", "smoke"}, warns: true},
		"never sampled":     {variables: []string{endpoint, "URL", "TRACES_SAMPLER", "always_off"}, on: true},
		"HTTP":              {variables: []string{endpoint, "URL"}, on: true, service: "rootmeta"},
		"HTTP, traces only": {variables: []string{"EXPORTER_OTLP_TRACES_ENDPOINT", "URL/v1/traces"}, on: true, service: "rootmeta"},
		"gRPC": {
			variables: []string{endpoint, "URL", "EXPORTER_OTLP_PROTOCOL", "grpc", "SERVICE_NAME", "shop"},
			on:        true, grpc: true, service: "shop",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCollector(t)
			variables := slices.Clone(test.variables)
			for i := range variables {
				variables[i] = strings.Replace(variables[i], "URL", c.url, 1)
			}
			setVariables(t, variables...)
			var log strings.Builder
			otlp.Start(slog.New(slog.NewTextHandler(&log, nil)))
			for _, name := range []string{"work", "Badger.Compaction " + private} {
				_, span := tracing.Start(t.Context(), tracing.Step{Name: name, Root: true})
				span.End(tracing.OK)
			}
			otlp.Flush()
			c.mu.Lock()
			defer c.mu.Unlock()
			if tracing.On() != test.on || strings.Join(c.services, ",") != test.service || c.overGRPC != test.grpc || test.warns != (log.Len() > 0) {
				t.Errorf("on: %v; services: %q; gRPC: %v; log: %s", tracing.On(), c.services, c.overGRPC, &log)
			}
		})
	}
}

func TestAServerExportsItsLastSpansAsItStops(t *testing.T) {
	c := newCollector(t)
	setVariables(t, "EXPORTER_OTLP_ENDPOINT", c.url, "BSP_SCHEDULE_DELAY", "3600000")
	n, err := server.StartStandalone(t.Context(), server.Config{Data: t.TempDir(), Listen: "127.0.0.1:0", Servers: 1, Handlers: newShop().handlers()})
	must(t, err)
	_, err = look.Call(t.Context(), n.Client(), private, "")
	must(t, err)
	must(t, n.Shutdown(t.Context()))
	if c.count("method look") != 1 {
		t.Error("the method's span was not sent")
	}
	if c.count("Membership/")+c.count("Admin/") > 0 {
		t.Error("the cluster's own upkeep was traced")
	}
}

func TestASilentCollectorHoldsUpAStopOnlyBriefly(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	setVariables(t, "EXPORTER_OTLP_ENDPOINT", "http://"+listener.Addr().String(), "EXPORTER_OTLP_TIMEOUT", "60000")
	defer listener.Close()
	otlp.Start(slog.New(slog.DiscardHandler))
	_, span := tracing.Start(t.Context(), tracing.Step{Name: "work", Root: true})
	span.End(tracing.OK)
	began := time.Now()
	if otlp.Flush(); time.Since(began) > 20*time.Second {
		t.Errorf("it took %v", time.Since(began))
	}
}

func TestAProgramsOwnProviderIsUsedAsItIs(t *testing.T) {
	c, recorder := newCollector(t), tracetest.NewSpanRecorder()
	setVariables(t, "EXPORTER_OTLP_ENDPOINT", c.url)
	otel.SetTracerProvider(sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)))
	otlp.Start(slog.New(slog.DiscardHandler))
	_, span := tracing.Start(t.Context(), tracing.Step{Name: "work", Root: true})
	span.End(tracing.OK)
	if otlp.Flush(); len(recorder.Ended()) != 1 || c.count("work") != 0 {
		t.Errorf("the program has %d spans, and the collector %d", len(recorder.Ended()), c.count("work"))
	}
}

func TestNothingIsAllocatedWhileTracingIsOff(t *testing.T) {
	handler := tracing.Handler("HTTP", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	request, table := &http.Request{Header: http.Header{"Traceparent": {someParent}}}, strings.Repeat("t", 100)
	allocations := testing.AllocsPerRun(100, func() {
		handler.ServeHTTP(nil, request)
		ctx, span := tracing.Start(tracing.Resume(context.Background(), someParent), tracing.Step{Name: "get from ", Of: table, Root: true})
		span.SetInt("rootmeta.retries", 1000)
		ctx, call := rpc.StartCall(ctx, "/rootmeta.v1.Rows/Get", table)
		tracing.Past(tracing.Resume(tracing.Beneath(ctx, ctx), tracing.Save(ctx)), "turn", time.Time{}, time.Time{})
		call.End(rpc.Outcome(context.Canceled))
		span.End(rpc.Outcome(nil))
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzASavedTraceIsBoundedAndComesBack(f *testing.F) {
	f.Add(someParent + " a=b,c=d e")
	f.Add(someParent + " a=" + strings.Repeat("b", 250) + ",b=" + strings.Repeat("b", 250) + ",c=" + strings.Repeat("b", 250))
	f.Add("00-\xff a")
	before := otel.GetTracerProvider()
	defer otel.SetTracerProvider(before)
	otel.SetTracerProvider(sdk.NewTracerProvider())
	f.Fuzz(func(t *testing.T, given string) {
		saved := tracing.Save(tracing.Resume(t.Context(), given))
		if len(saved) > len(someParent)+1+512 || strings.ContainsFunc(saved, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("%q is unfit for a header", saved)
		}
		if again := tracing.Save(tracing.Resume(t.Context(), saved)); again != saved || strings.HasPrefix(given, someParent+" ") && saved == "" {
			t.Errorf("%q becomes %q, and then %q", given, saved, again)
		}
	})
}
