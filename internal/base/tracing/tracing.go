// Package tracing makes OpenTelemetry's spans, and carries their contexts between processes. It links only the API.
//
// It is off until the program has a global provider, and nothing here allocates until then. A span is given names of
// tables and methods, addresses and kinds of error. It is never given a key, a value, or an error's text, which may quote them.
package tracing

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

const scope = "github.com/rootmeta/rootmeta"

// OK is the outcome of a span that has not failed.
const OK = "ok"

// placeholder is the global provider of a program that has set none. It is nil if one was set before this package began.
var placeholder = func() trace.TracerProvider {
	if provider := otel.GetTracerProvider(); fmt.Sprintf("%T", provider) == "*global.tracerProvider" {
		return provider
	}
	return nil
}()

// Provided reports whether the program has a global provider.
func Provided() bool { return otel.GetTracerProvider() != placeholder }

// On reports whether spans are made.
func On() bool {
	provider := otel.GetTracerProvider()
	_, idle := provider.(noop.TracerProvider)
	return provider != placeholder && !idle
}

// Active reports whether tracing is on, and ctx is in a trace.
func Active(ctx context.Context) bool { return On() && trace.SpanContextFromContext(ctx).IsValid() }

// A Step describes a span.
type Step struct {
	// Name and Of are joined, as they are, only if there is to be a span.
	Name, Of string
	Kind     trace.SpanKind
	// Root lets it begin a trace. Other steps have a span only within one, so a cluster's own upkeep has none.
	Root bool
}

// A Span is a step under way. The zero value does nothing.
type Span struct{ span trace.Span }

// Start begins a step, and returns the context for what is part of it.
func Start(ctx context.Context, step Step) (context.Context, Span) {
	if !On() || !step.Root && !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx, Span{}
	}
	ctx, span := otel.Tracer(scope).Start(ctx, step.Name+step.Of, trace.WithSpanKind(step.Kind))
	return ctx, Span{span}
}

// Past records a step that was over before it was known to be part of ctx's trace.
func Past(ctx context.Context, name string, began, ended time.Time) {
	if Active(ctx) {
		_, span := otel.Tracer(scope).Start(ctx, name, trace.WithTimestamp(began))
		span.SetAttributes(attribute.String(outcomeKey, OK))
		span.End(trace.WithTimestamp(ended))
	}
}

// Recording reports whether attributes are kept, and so are worth computing.
func (s Span) Recording() bool { return s.span != nil && s.span.IsRecording() }

// Set adds an attribute, unless the value is empty.
func (s Span) Set(key, value string) {
	if s.Recording() && value != "" {
		s.span.SetAttributes(attribute.String(key, value))
	}
}

// SetInt adds an attribute.
func (s Span) SetInt(key string, value int) {
	if s.Recording() {
		s.span.SetAttributes(attribute.Int(key, value))
	}
}

const outcomeKey = "rootmeta.outcome"

// End ends the step. The outcome is [OK], or the name of a kind of error.
func (s Span) End(outcome string) {
	if s.span == nil {
		return
	}
	if s.Set(outcomeKey, outcome); outcome != OK && outcome != "no_row" { // That is an answer like any other.
		s.span.SetStatus(codes.Error, outcome)
	}
	s.span.End()
}

// Beneath returns ctx with the span of another context, but not its deadline or its values.
func Beneath(ctx, other context.Context) context.Context {
	if !Active(other) {
		return ctx
	}
	return trace.ContextWithSpan(ctx, trace.SpanFromContext(other))
}

// SameTrace reports whether two contexts are in one trace, or both in none.
func SameTrace(a, b context.Context) bool {
	return trace.SpanContextFromContext(a).TraceID() == trace.SpanContextFromContext(b).TraceID()
}
