package access

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// Page guards a handler that shows the whole cluster.
func (g *Gate) Page(h http.Handler) http.Handler { return g.guard(catalog.Read, h) }

// Profiles guards a handler that shows the inside of the process, and slows it.
func (g *Gate) Profiles(h http.Handler) http.Handler { return g.guard(catalog.Admin, h) }

// Metrics guards a handler that must answer in an outage too. While the catalog cannot be read, it goes by
// the rights that were last seen, however long ago; and a token that it has never seen gets only those of the process's health.
func (g *Gate) Metrics(all, health http.Handler) http.Handler {
	const patience = 2 * time.Second
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := HTTPToken(r)
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		_, err := g.authorize(ctx, token, method{rule: onEverything(catalog.Monitor)}, nil, onlyAsking)
		switch user, unchecked := g.known(token), errors.Is(err, region.ErrUnavailable); {
		case err == nil, unchecked && user != nil && user.everywhere >= catalog.Monitor:
			all.ServeHTTP(w, r)
		case unchecked:
			health.ServeHTTP(w, r)
		default:
			refuse(w, err)
		}
	})
}

// HTTPToken returns a bearer token, or from a browser the password of any name.
func HTTPToken(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return strings.TrimSpace(password)
	}
	return rpc.Bearer(r.Header.Get("Authorization"))
}

func (g *Gate) guard(right catalog.Right, h http.Handler) http.Handler {
	m := method{rule: onEverything(right)}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, err := g.authorize(r.Context(), HTTPToken(r), m, nil, func(context.Context, any) (any, error) {
			h.ServeHTTP(w, r)
			return nil, nil
		})
		if err != nil {
			refuse(w, err)
		}
	})
}

func refuse(w http.ResponseWriter, err error) {
	if errors.Is(err, errNoToken) || errors.Is(err, errBadToken) {
		w.Header().Set("WWW-Authenticate", `Basic realm="rootmeta", charset="UTF-8"`)
		http.Error(w, "give a valid token: as a bearer token, or as the password", http.StatusUnauthorized)
		return
	}
	http.Error(w, err.Error(), region.HTTPStatus(err))
}
