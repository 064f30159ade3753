package node

import (
	"net/http"

	"github.com/rootmeta/rootmeta/internal/ui"
)

// mountPages adds what a node shows over HTTP. It runs once, when every role has started. Its
// routes are reached only with the right to read the whole cluster.
func (n *Node) mountPages(mux *http.ServeMux) {
	r := n.stations[0].role
	page := ui.New(ui.Config{Address: r.Address(), Client: r.client, Pool: r.pool, Coordinator: r.parts.Coordinator})
	n.cleanups = append(n.cleanups, page.Close)
	page.Mount(mux)
	mux.Handle("GET /metrics", n.observeRoles())
}
