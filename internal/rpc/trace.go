package rpc

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/metadata"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
)

// Outcome returns all that a span may say of an error.
func Outcome(err error) string {
	if err == nil {
		return tracing.OK
	}
	return KindName(err)
}

// StartCall begins the caller's span of a gRPC call, if ctx is in a trace.
func StartCall(ctx context.Context, method, address string) (context.Context, tracing.Span) {
	ctx, span := tracing.Start(ctx, tracing.Step{Name: strings.TrimPrefix(method, "/"), Kind: trace.SpanKindClient})
	span.Set("server.address", address)
	return ctx, span
}

// withTraceHeaders has a call that goes alone name ctx's span.
func withTraceHeaders(ctx context.Context) context.Context {
	parent, state := tracing.Headers(ctx)
	if parent == "" {
		return ctx
	}
	headers, _ := metadata.FromOutgoingContext(ctx)
	headers = metadata.Join(headers) // It may have been nil.
	headers.Set(tracing.ParentHeader, parent)
	if headers.Delete(tracing.StateHeader); state != "" {
		headers.Set(tracing.StateHeader, state)
	}
	return metadata.NewOutgoingContext(ctx, headers)
}
