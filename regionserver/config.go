package regionserver

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/capability"
	"github.com/rootmeta/rootmeta/region"
)

const (
	defaultSessionTimeout = 6 * time.Second
	defaultHandlerTimeout = 30 * time.Second
	minSessionTimeout     = 100 * time.Millisecond
	maxEndpointBytes      = 512
)

// Config says which cluster to join, and as what.
type Config struct {
	// Cluster gives some nodes, as "HOST:PORT[,…]", or ZooKeeper, as "zk://HOST:PORT[,…]/PATH".
	Cluster string
	// Group is the group whose tables this server takes. The empty group is rootmeta's own row
	// store, whose servers each name their own node as both Cluster and Endpoint.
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

// complete returns c with its defaults, or says what is wrong with it.
func (c Config) complete(builtin bool) (Config, error) {
	// The master learns these in milliseconds, and must not take the lease for shorter than it is.
	c.SessionTimeout = cmp.Or(c.SessionTimeout, defaultSessionTimeout).Truncate(time.Millisecond)
	longest := c.SessionTimeout / 4
	if c.Lease == 0 && builtin {
		c.Lease = min(builtinLease, longest)
	}
	c.Lease = cmp.Or(c.Lease, longest).Truncate(time.Millisecond)
	c.HandlerTimeout = cmp.Or(c.HandlerTimeout, defaultHandlerTimeout)
	c.Grace = cmp.Or(c.Grace, c.HandlerTimeout/10)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if err := capability.CheckStanding(c.Zone, c.Weight); err != nil {
		return c, err
	}
	switch {
	case c.Endpoint == "":
		return c, region.Errorf(region.ErrInvalid, "a region server needs an Endpoint: the address at which clients reach it")
	case len(c.Endpoint) > maxEndpointBytes:
		return c, region.Errorf(region.ErrInvalid, "the endpoint is %d bytes long; the limit is %d", len(c.Endpoint), maxEndpointBytes)
	case region.Escape(c.Endpoint) != c.Endpoint:
		return c, region.Errorf(region.ErrInvalid, "the endpoint %s is not printable text", region.Escape(c.Endpoint))
	case c.SessionTimeout < minSessionTimeout:
		return c, region.Errorf(region.ErrInvalid, "the session timeout is %v; the least is %v", c.SessionTimeout, minSessionTimeout)
	case c.Lease < minLease || c.Lease > longest:
		return c, region.Errorf(region.ErrInvalid, "the lease is %v; it must be from %v to a quarter of the session timeout, %v", c.Lease, minLease, longest)
	case c.HandlerTimeout < 0:
		return c, region.Errorf(region.ErrInvalid, "the handler timeout is %v; it cannot be negative", c.HandlerTimeout)
	case c.Grace < 0 || c.Grace >= c.HandlerTimeout:
		return c, region.Errorf(region.ErrInvalid, "the grace is %v; it must be above zero, and below the handler timeout of %v", c.Grace, c.HandlerTimeout)
	case c.Group != "":
		return c, region.CheckName("group", c.Group)
	case c.Cluster != c.Endpoint: // A program that only forgot its group would be handed -ROOT-.
		return c, region.Errorf(region.ErrInvalid, "a region server needs a Group: only rootmeta's own, which are nodes themselves, have none")
	}
	return c, nil
}
