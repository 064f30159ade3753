package api

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rootmeta/rootmeta/region"
)

// CheckOrigin refuses what no browser would send as the origin of one site, since that would never match.
func CheckOrigin(origin string) error {
	u, err := url.Parse(origin)
	if err == nil && u.Hostname() != "" && origin == strings.ToLower(u.Scheme+"://"+u.Host) &&
		!strings.ContainsFunc(origin, func(c rune) bool { return c == '*' || c == ',' || c > '~' }) &&
		!strings.HasSuffix(origin, ":") && !slices.Contains([]string{"http:80", "https:443"}, u.Scheme+":"+u.Port()) {
		return nil
	}
	return invalid("--api-origin %.100q is not an origin as a browser sends it, such as https://example.com or http://localhost:8000: "+
		"it is in lower case, and has no path, no wildcard and no default port", origin)
}

func (a *api) fromNamedOrigin(r *http.Request) bool {
	return slices.Contains(a.Origins, r.Header.Get("Origin"))
}

// shared lets the pages of the named origins read the answers. It never allows cookies: a page sends its own token.
func (a *api) shared(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header, named := w.Header(), a.fromNamedOrigin(r)
		header.Set("Vary", "Origin")
		if named {
			header.Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
		}
		switch preflight := r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != ""; {
		case !preflight:
			next.ServeHTTP(w, r)
		case !named:
			writeError(w, errOtherSite)
		default:
			header.Set("Access-Control-Allow-Methods", "GET, PUT, POST, DELETE")
			header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Traceparent, Tracestate, Baggage, "+keyHeader+", "+idHeader)
			header.Set("Access-Control-Max-Age", "600")
			w.WriteHeader(http.StatusNoContent)
		}
	})
}

var errOtherSite = region.Errorf(region.ErrDenied, "the API takes no requests from other sites, unless --api-origin names them")
