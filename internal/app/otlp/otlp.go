// Package otlp exports a process's spans, as the standard OTEL_ variables say. It alone links OpenTelemetry's SDK.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
)

// flushTimeout is the longest that a collector can hold up a stop.
const flushTimeout = 2 * time.Second

const (
	overHTTP = "http/protobuf"
	overGRPC = "grpc"
)

// installed is the provider that [Start] has made, if any. It lasts as long as the process, since a program's
// tracers stay bound to the first global provider.
var installed struct {
	sync.Mutex
	provider *sdk.TracerProvider
}

// Start gives the program a global provider, if the variables ask for one and it has none. A mistake in them is
// logged, and leaves tracing off: it is no reason for a server not to serve.
func Start(log *slog.Logger) {
	installed.Lock()
	defer installed.Unlock()
	if tracing.Provided() {
		return
	}
	protocol, err := chosenProtocol()
	if protocol != "" {
		err = install(protocol, log)
	}
	if err != nil {
		log.Warn("tracing is off", "error", err)
	}
}

// Flush sends the spans that are waiting, unless the provider is the program's own.
func Flush() {
	installed.Lock()
	provider := installed.provider
	installed.Unlock()
	if provider == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := provider.ForceFlush(ctx); err != nil {
		otel.Handle(err)
	}
}

// chosenProtocol returns "" if nothing is to be exported.
func chosenProtocol() (string, error) {
	variable := func(name string) string { return strings.TrimSpace(os.Getenv(name)) }
	setting := func(name string) string {
		return cmp.Or(variable("OTEL_EXPORTER_OTLP_TRACES_"+name), variable("OTEL_EXPORTER_OTLP_"+name))
	}
	exporter, endpoint := strings.ToLower(variable("OTEL_TRACES_EXPORTER")), setting("ENDPOINT")
	protocol := cmp.Or(strings.ToLower(setting("PROTOCOL")), overHTTP)
	address, err := url.Parse(endpoint)
	switch {
	case strings.EqualFold(variable("OTEL_SDK_DISABLED"), "true"), exporter == "none", exporter == "" && endpoint == "":
		return "", nil
	case exporter != "" && exporter != "otlp":
		return "", fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and not otlp or none", exporter)
	case protocol != overHTTP && protocol != overGRPC:
		return "", fmt.Errorf("the OTLP protocol is %q, and not %s or %s", protocol, overHTTP, overGRPC)
	// The exporter would fall back on its default address. The text is left out, since it may hold a password.
	case endpoint != "" && (err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https"):
		return "", errBadEndpoint
	}
	return protocol, nil
}

var errBadEndpoint = errors.New("the OTLP endpoint is not a URL such as http://HOST:PORT")

func install(protocol string, log *slog.Logger) (err error) {
	complaints := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		complaints.Do(func() { log.Warn("tracing has failed", "error", err) })
	}))
	ctx := context.Background()
	var exporter sdk.SpanExporter
	if protocol == overGRPC {
		exporter, err = otlptracegrpc.New(ctx)
	} else {
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		return err
	}
	process, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "rootmeta")),
		resource.WithHost(), resource.WithProcessPID(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil { // What could be read is used.
		otel.Handle(err)
	}
	installed.provider = sdk.NewTracerProvider(sdk.WithResource(process), sdk.WithSpanProcessor(withoutBadger{sdk.NewBatchSpanProcessor(exporter)}))
	otel.SetTracerProvider(installed.provider)
	if len(otel.GetTextMapPropagator().Fields()) == 0 { // It is for the calls that handlers make to other services.
		otel.SetTextMapPropagator(propagation.TraceContext{})
	}
	return nil
}

// withoutBadger drops the spans that Badger gives to any global provider, since those of its compactions have keys.
type withoutBadger struct{ sdk.SpanProcessor }

func (p withoutBadger) OnEnd(span sdk.ReadOnlySpan) {
	if !strings.HasPrefix(span.Name(), "Badger.") {
		p.SpanProcessor.OnEnd(span)
	}
}
