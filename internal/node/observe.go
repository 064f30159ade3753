package node

import (
	"time"

	"google.golang.org/grpc"
)

// An observer holds what a node measures of itself. Its zero value is ready.
type observer struct{}

// observe is called once for each of the node's servers, before it serves. The interceptors see
// every unary call, refused ones too, and the hook is the row store's. Either may be nil.
func (n *Node) observe(address string) ([]grpc.UnaryServerInterceptor, func(what string, took time.Duration)) {
	return nil, nil
}
