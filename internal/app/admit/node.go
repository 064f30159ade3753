package admit

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"

	"github.com/rootmeta/rootmeta/internal/rpc"
)

// nodeHeader tells a node's calls from those of an operator's command, which may have the secret too.
const nodeHeader = "rootmeta-node"

func (l *Limiter) fromNode(ctx context.Context) bool {
	return len(metadata.ValueFromIncomingContext(ctx, nodeHeader)) > 0 && (l.secrets == nil || l.secrets.Accept(rpc.TokenOf(ctx)))
}

// privileged reports whether a call gets in when others are refused. A delivery comes from a node, but is users' work.
func (l *Limiter) privileged(ctx context.Context, c cost) bool {
	return c.class != classDeliveries && l.fromNode(ctx)
}

// AsNode gives a connection's calls the cluster's secret, if there is one, and marks them as a node's own,
// for which there is room when others are refused. A call for rows or objects that a gateway makes for its
// caller gets neither: it has that caller's token. Unless insecure is set, neither goes beyond loopback without TLS.
func AsNode(secrets *rpc.Tokens, insecure bool) grpc.DialOption {
	return grpc.WithPerRPCCredentials(nodeCredentials{secrets, insecure})
}

type nodeCredentials struct {
	*rpc.Tokens
	insecure bool
}

// NodeHeaders is [AsNode] for calls that do not leave the process.
func NodeHeaders(secrets *rpc.Tokens) func(ctx context.Context, method string) (map[string]string, error) {
	return nodeCredentials{secrets, true}.headers
}

func (n nodeCredentials) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	call, _ := credentials.RequestInfoFromContext(ctx)
	return n.headers(ctx, call.Method)
}

func (n nodeCredentials) headers(ctx context.Context, method string) (map[string]string, error) {
	if token, relayed := rpc.Relayed(ctx, method); relayed {
		return rpc.FixedTokens(token).Credentials(n.insecure).GetRequestMetadata(ctx)
	}
	headers, err := n.Credentials(n.insecure).GetRequestMetadata(ctx)
	if err == nil {
		headers[nodeHeader] = "1"
	}
	return headers, err
}
