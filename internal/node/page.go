package node

import "net/http"

// mountPages adds what a node shows over HTTP. It runs once, when every role has started. Its
// routes are reached only with the right to read the whole cluster.
func (n *Node) mountPages(mux *http.ServeMux) {}
