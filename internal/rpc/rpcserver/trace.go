package rpcserver

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/metadata"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// startServing begins the server's span of a call. One that is part of a batch is in its own trace already.
func startServing(ctx context.Context, method string, request any) (context.Context, tracing.Span) {
	if !tracing.On() {
		return ctx, tracing.Span{}
	}
	if parents := metadata.ValueFromIncomingContext(ctx, tracing.ParentHeader); len(parents) == 1 && !tracing.Active(ctx) {
		ctx = tracing.Join(ctx, parents[0], strings.Join(metadata.ValueFromIncomingContext(ctx, tracing.StateHeader), ","))
	}
	return tracing.Start(ctx, tracing.Step{Name: strings.TrimPrefix(method, "/"), Kind: trace.SpanKindServer, Root: beginsTrace(request)})
}

// beginsTrace reports whether a request is a user's, and so worth a trace though its caller has none.
func beginsTrace(request any) bool {
	switch request := request.(type) {
	case *wire.CallRequest, *wire.QueryRequest:
		return true
	case *wire.GetRequest:
		return !region.IsSystem(request.GetTarget().GetTable())
	case *wire.WriteRequest:
		return !region.IsSystem(request.GetTarget().GetTable())
	case *wire.ScanRequest:
		return !region.IsSystem(request.GetTarget().GetTable())
	}
	return false
}
