package tracing

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/propagation"
)

// The headers of W3C Trace Context, as gRPC spells them.
const (
	ParentHeader = "traceparent"
	StateHeader  = "tracestate"
)

// maxStateBytes is as much as the standard asks to be passed on. More could overfill a call's headers.
const maxStateBytes = 512

// Headers returns the values of the two headers for ctx's span. They are empty unless it is [Active].
func Headers(ctx context.Context) (parent, state string) {
	if !Active(ctx) {
		return "", ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[ParentHeader], bounded(carrier[StateHeader])
}

// Join returns ctx beneath the span that the headers name. If they are malformed, they are ignored.
func Join(ctx context.Context, parent, state string) context.Context {
	if parent == "" || !On() {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{ParentHeader: parent, StateHeader: bounded(state)})
}

func bounded(state string) string {
	if len(state) > maxStateBytes {
		return ""
	}
	return state
}

// Save returns the [Headers] as one field of a message, with a space between them.
func Save(ctx context.Context) string {
	parent, state := Headers(ctx)
	if state == "" {
		return parent
	}
	return parent + " " + state
}

// Resume is [Join] for what [Save] has returned.
func Resume(ctx context.Context, saved string) context.Context {
	parent, state, _ := strings.Cut(saved, " ")
	return Join(ctx, parent, state)
}
