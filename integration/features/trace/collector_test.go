package trace_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/otlp"
)

var must = harness.Must

// private is part of every key, value and error of these tests.
const private = "hush"

// A collector takes OTLP over HTTP and over gRPC, on one port.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	t   *testing.T
	url string

	mu       sync.Mutex
	spans    []*tracepb.Span
	services []string
	overGRPC bool
}

func newCollector(t *testing.T) *collector {
	c, rpcs := &collector{t: t}, grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(rpcs, c)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/traces" {
			c.mu.Lock()
			c.overGRPC = true
			c.mu.Unlock()
			rpcs.ServeHTTP(w, r)
			return
		}
		request := &collectorpb.ExportTraceServiceRequest{}
		if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, request) != nil {
			t.Errorf("an export cannot be read: %v", err)
		}
		_, _ = c.Export(r.Context(), request)
	}))
	server.Config.Protocols = &http.Protocols{}
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *collector) Export(_ context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range request.GetResourceSpans() {
		for _, a := range process.GetResource().GetAttributes() {
			if a.GetKey() == "service.name" {
				c.services = append(c.services, a.GetValue().GetStringValue())
			}
		}
		for _, scope := range process.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				if c.spans = append(c.spans, span); strings.Contains(span.String(), private) {
					c.t.Errorf("a span has a user's data: %v", span)
				}
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

// setVariables leaves only the OTEL_ variables given, in pairs, and takes away whatever provider the test then makes.
func setVariables(t *testing.T, pairs ...string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for pair := range slices.Chunk(pairs, 2) {
		t.Setenv("OTEL_"+pair[0], pair[1])
	}
	before := otel.GetTracerProvider()
	t.Cleanup(func() {
		if otel.GetTracerProvider() != before {
			otlp.Flush()
			otel.SetTracerProvider(before)
		}
	})
}

// collect turns tracing on.
func collect(t *testing.T) *collector {
	c := newCollector(t)
	setVariables(t, "EXPORTER_OTLP_ENDPOINT", c.url)
	otlp.Start(slog.New(slog.DiscardHandler))
	return c
}

// paths describes each span of a trace by the names of its ancestors and its own.
func (c *collector) paths(id trace.TraceID) (paths []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	byID := map[string]*tracepb.Span{}
	for _, span := range c.spans {
		if trace.TraceID(span.GetTraceId()) == id {
			byID[string(span.GetSpanId())] = span
		}
	}
	for _, span := range byID {
		path := span.GetName()
		for span = byID[string(span.GetParentSpanId())]; span != nil; span = byID[string(span.GetParentSpanId())] {
			path = span.GetName() + " > " + path
		}
		paths = append(paths, strings.ReplaceAll(path, "rootmeta.v1.", ""))
	}
	slices.Sort(paths)
	return paths
}

// await waits until a trace has spans whose paths end as given.
func (c *collector) await(id trace.TraceID, ends ...string) {
	c.t.Helper()
	missing := slices.Clone(ends)
	defer func() {
		if len(missing) > 0 {
			c.t.Logf("missing %q from:\n%s", missing, strings.Join(c.paths(id), "\n"))
		}
	}()
	harness.Eventually(c.t, "the spans of a trace", func() bool {
		otlp.Flush()
		for _, path := range c.paths(id) {
			missing = slices.DeleteFunc(missing, func(end string) bool { return strings.HasSuffix(path, end) })
		}
		return len(missing) == 0
	})
}

// count returns how many of the spans received so far have some text.
func (c *collector) count(text string) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, span := range c.spans {
		if strings.Contains(span.String(), text) {
			n++
		}
	}
	return n
}
