package proxy

import (
	"cmp"
	"net/http/httputil"
	"strings"
)

// rewrite undoes what [httputil.ReverseProxy] would change in a request, and says where the request came from.
func (p *Proxy) rewrite(r *httputil.ProxyRequest) {
	target := r.Out.URL
	target.RawQuery = r.In.URL.RawQuery
	// A path with a character such as | would be encoded anew, and its %2F would become a slash.
	if raw := target.RawPath; raw != "" && raw != target.EscapedPath() {
		if target.Opaque = raw; strings.HasPrefix(raw, "//") { // That would be read as a host, so one goes before it.
			target.Opaque = "//" + cmp.Or(r.In.Host, "localhost") + raw
		}
	}
	if len(r.Out.Trailer) > 0 && r.Out.Body != nil { // In HTTP/1.1, only a body in chunks has trailers.
		r.Out.ContentLength, r.Out.TransferEncoding = -1, []string{"chunked"}
	}
	if agents := r.Out.Header["User-Agent"]; len(agents) > 1 { // The transport sends only the first.
		r.Out.Header.Set("User-Agent", strings.Join(agents, ", "))
	}
	p.sayOrigin(r)
}

func (p *Proxy) sayOrigin(r *httputil.ProxyRequest) {
	const chain = "X-Forwarded-For"
	trusted := p.config.TrustForwarded
	if trusted {
		r.Out.Header[chain] = r.In.Header[chain]
	}
	r.SetXForwarded()
	for name, values := range r.In.Header {
		switch {
		case !isForwarding(name), name == chain:
		case trusted:
			r.Out.Header[name] = values
		case name != "X-Forwarded-Host" && name != "X-Forwarded-Proto": // Those are the proxy's own by now.
			delete(r.Out.Header, name)
		}
	}
}

// isForwarding takes an underscore for a hyphen, as servers in the manner of CGI do.
func isForwarding(name string) bool {
	name = strings.ReplaceAll(name, "_", "-")
	const family = "X-Forwarded-"
	return strings.EqualFold(name, "Forwarded") || strings.EqualFold(name, "X-Real-IP") ||
		len(name) >= len(family) && strings.EqualFold(name[:len(family)], family)
}
