package tracing

import (
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// Handler gives each request a span, in its caller's trace or else a new one. The span has the name given, or the
// pattern that next has matched, and nothing of the URL: keys are in that.
func Handler(name string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !On() {
			next.ServeHTTP(w, r)
			return
		}
		ctx := Join(r.Context(), r.Header.Get(ParentHeader), strings.Join(r.Header.Values(StateHeader), ","))
		ctx, s := Start(ctx, Step{Name: name, Kind: trace.SpanKindServer, Root: true})
		answer, r := &statusWriter{ResponseWriter: w, status: http.StatusOK}, r.WithContext(ctx)
		defer func() {
			if r.Pattern != "" {
				s.span.SetName(r.Pattern)
			}
			if s.SetInt("http.response.status_code", answer.status); answer.status >= http.StatusInternalServerError {
				s.span.SetStatus(codes.Error, "")
			}
			s.span.End()
		}()
		next.ServeHTTP(answer, r)
	})
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap is for [http.ResponseController].
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
