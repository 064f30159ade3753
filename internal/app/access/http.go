package access

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/region"
)

// Page guards a handler that shows the whole cluster.
func (g *Gate) Page(h http.Handler) http.Handler { return g.guard(catalog.Read, h) }

// Profiles guards a handler that shows the inside of the process, and slows it.
func (g *Gate) Profiles(h http.Handler) http.Handler { return g.guard(catalog.Admin, h) }

// guard takes the token as a bearer token, or from a browser as the password of any name.
func (g *Gate) guard(right catalog.Right, h http.Handler) http.Handler {
	m := method{rule: onEverything(right)}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := bearer(r.Header.Get("Authorization"))
		if _, password, ok := r.BasicAuth(); ok {
			token = strings.TrimSpace(password)
		}
		_, err := g.authorize(r.Context(), token, m, nil, func(context.Context, any) (any, error) {
			h.ServeHTTP(w, r)
			return nil, nil
		})
		switch {
		case errors.Is(err, errNoToken), errors.Is(err, errBadToken):
			w.Header().Set("WWW-Authenticate", `Basic realm="rootmeta", charset="UTF-8"`)
			http.Error(w, "give a valid token: as a bearer token, or as the password", http.StatusUnauthorized)
		case err != nil:
			http.Error(w, err.Error(), region.HTTPStatus(err))
		}
	})
}
