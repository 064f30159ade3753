package ui

import (
	"context"
	"net/http"

	"google.golang.org/grpc/metadata"

	"github.com/rootmeta/rootmeta/internal/app/access"
)

// asViewer keeps the token of a request for [withViewersToken].
func (p *Page) asViewer(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.Guarded { // Otherwise a password is not ours, but that of some proxy on the way.
			r = r.WithContext(context.WithValue(r.Context(), viewerToken{}, access.HTTPToken(r)))
		}
		h.ServeHTTP(w, r)
	})
}

type viewerToken struct{}

// withViewersToken returns the context for a call through [Config.Anonymous].
func withViewersToken(ctx context.Context) context.Context {
	if token, _ := ctx.Value(viewerToken{}).(string); token != "" {
		return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	return ctx
}
