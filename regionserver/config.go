package regionserver

import (
	"crypto/tls"
	"log/slog"
	"time"

	"google.golang.org/grpc"
)

// Config says which cluster to join, and as what.
type Config struct {
	// Cluster gives some nodes, as "HOST:PORT[,…]", or ZooKeeper, as "zk://HOST:PORT[,…]/PATH".
	Cluster string
	// Group is the group whose tables this server takes.
	Group string
	// Endpoint is where this program listens. It names the server, so no two may share one, and
	// routes carry it. rootmeta never dials it.
	Endpoint string
	// Token needs the right to serve Group, in a cluster that has authentication.
	Token string
	// Zone names a place that may fail as a whole. Tables are spread over zones.
	Zone string
	// Weight is the server's capacity beside the others of its group. The default is 1.
	Weight float64
	// TLS, if set, is used for every connection to the cluster.
	TLS *tls.Config
	// Insecure lets Token go beyond loopback without TLS.
	Insecure bool
	// SessionTimeout is how long the master waits for a silent server. The default is 6 seconds.
	SessionTimeout time.Duration
	// Lease is how long a failover waits after that, or after the program has exited. [Server.Serve] fails while
	// a read of the cluster's store takes half as long. The default, and the most, is a quarter of SessionTimeout.
	Lease time.Duration
	// HandlerTimeout bounds each call of the Handler, and a Close's wait for running calls.
	// The default is 30 seconds.
	HandlerTimeout time.Duration
	// Grace is how long a call inside [Server.Serve] may hold up the close of its region before its context
	// is cancelled. The default is a tenth of HandlerTimeout.
	Grace time.Duration
	// Logger may be nil, which discards.
	Logger *slog.Logger
	// DialOptions are added to every connection to the cluster.
	DialOptions []grpc.DialOption
}
