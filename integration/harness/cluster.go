package harness

import (
	"cmp"
	"context"
	"testing"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
)

// A Cluster is an operator's client, and the means to make others. All of it ends with the test.
type Cluster struct {
	*client.Client
	// Address is what [client.Dial] takes.
	Address string
	// Node is nil unless the cluster is standalone.
	Node *node.Node

	t           testing.TB
	credentials rpc.Credentials
	dialOptions []grpc.DialOption
	crash       func()
}

// At returns the cluster that some processes make up.
func At(t testing.TB, address string) *Cluster { return connect(t, address, node.Config{}) }

// Standalone starts what `rootmeta standalone` does. By default it takes a free port and a new directory.
func Standalone(t testing.TB, config node.Config) *Cluster {
	t.Helper()
	if config.Listen = cmp.Or(config.Listen, "127.0.0.1:0"); config.Data == "" {
		config.Data = t.TempDir()
	}
	n, err := node.StartStandalone(t.Context(), config)
	Must(t, err)
	t.Cleanup(func() { Must(t, n.Shutdown(context.Background())) })
	c := connect(t, n.Address(), config)
	c.Node, c.crash = n, n.Crash
	return c
}

// connect reaches a cluster as its nodes reach one another.
func connect(t testing.TB, address string, config node.Config) *Cluster {
	c := &Cluster{Address: address, t: t, credentials: config.Credentials, dialOptions: config.DialOptions}
	if config.Certificates != nil {
		c.credentials.TLS = config.Certificates.Client()
	}
	c.Client = c.Dial()
	return c
}

// Dial returns another client of the operator's, with an empty cache.
func (c *Cluster) Dial() *client.Client { return c.As(c.credentials.Token) }

// As returns a client that has a token.
func (c *Cluster) As(token string) *client.Client {
	c.t.Helper()
	dialled, err := client.Dial(context.Background(), c.Address, client.WithTimeout(Patience),
		client.WithTLS(c.credentials.TLS), client.WithToken(token), client.WithDialOptions(c.dialOptions...))
	Must(c.t, err)
	c.t.Cleanup(func() { _ = dialled.Close() })
	return dialled
}

// Conn returns the way to call one node with a token, and with no retry.
func (c *Cluster) Conn(address, token string) grpc.ClientConnInterface {
	pool := rpc.NewPool(rpc.Credentials{TLS: c.credentials.TLS, Token: token}, c.dialOptions...)
	c.t.Cleanup(func() { _ = pool.Close() })
	return pool.Conn(address)
}

// Crash stops every node of a cluster in this process, without a word.
func (c *Cluster) Crash() { c.crash() }
