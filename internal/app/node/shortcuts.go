package node

import (
	"strings"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/rpc/local"
)

// gatewayShortcut takes the API's calls to the node's own gateway. They carry only their callers' tokens.
func (n *Node) gatewayShortcut() grpc.DialOption {
	return n.local.DialOption(local.Caller{
		Takes:  func(method string) bool { return strings.HasPrefix(method, "/rootmeta.v1.Gateway/") },
		Inline: true, // A gateway waits only for calls of its own, which end with their contexts.
	})
}

// ownerShortcut takes the brief calls of a role's client to the regions that this process serves.
func (n *Node) ownerShortcut() []grpc.DialOption {
	brief := func(method string) bool {
		_, batchable := rpc.Batchable[method]
		return batchable
	}
	return []grpc.DialOption{
		n.local.DialOption(local.Caller{Takes: brief, Headers: admit.NodeHeaders(n.config.Secrets)}),
		rpc.Near{Has: n.local.Has},
	}
}
