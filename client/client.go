// Package client finds the server that owns a key, and reads and writes the built-in row store.
//
// A cached route costs no call, no lock and no allocation; a cold one costs three calls. Every
// operation follows splits, merges, moves and failovers by itself, until its context ends or it
// has made no progress for the client's timeout. A write takes effect at most once, however often
// it is sent.
//
// Errors match the kinds of package region. An operation that runs out of time is
// [region.ErrUnavailable], unless it is a write that may have been applied: that is
// [region.ErrUnknownOutcome].
//
// The pause between attempts is a quarter of the time spent so far, from 1 ms to 200 ms. While a call
// has no reply, the client looks its route up every 150 ms, and leaves as soon as there is a newer one.
package client

import (
	"context"
	"crypto/tls"
	"log/slog"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/region"
)

const defaultTimeout = 30 * time.Second

// A Client talks to one cluster. It is safe for concurrent use, and a program needs only one.
type Client struct{ session *session.Session }

// Session is for rootmeta's own packages, and may change in any release.
func (c *Client) Session() *session.Session { return c.session }

// An Option adjusts a [Client].
type Option func(*session.Config)

// WithTLS connects over TLS.
func WithTLS(config *tls.Config) Option {
	return func(s *session.Config) { s.Credentials.TLS = config }
}

// WithToken sends a user's token, or the cluster's secret, with every call. Beyond loopback that needs
// [WithTLS] or [WithInsecure]; otherwise calls are [region.ErrDenied], and the token is not sent.
func WithToken(token string) Option {
	return func(s *session.Config) { s.Credentials.Token = token }
}

// WithInsecure lets the token go to other machines without TLS, where anybody on the way can read it.
func WithInsecure() Option {
	return func(s *session.Config) { s.Credentials.Insecure = true }
}

// WithCacheRoutes sets how many routes are cached. The default is two million.
// Memory is taken only for routes that have been looked up.
func WithCacheRoutes(n int) Option {
	return func(s *session.Config) { s.CacheRoutes = n }
}

// WithTimeout bounds each operation, retries included, and each page of one that has many.
// The default is 30 seconds. With 0, only the context bounds them.
func WithTimeout(d time.Duration) Option {
	return func(s *session.Config) { s.Timeout = d }
}

// WithFollowerReads sends lookups to the followers of -ROOT- and .META., to spare the owners.
// A follower may be behind, which costs a refusal and a second lookup, never a wrong row.
func WithFollowerReads() Option {
	return func(s *session.Config) { s.FollowerReads = true }
}

// WithLogger logs retries, at debug level.
func WithLogger(log *slog.Logger) Option {
	return func(s *session.Config) { s.Log = log }
}

// WithDialOptions adds options to every gRPC connection. So that their interceptors see each call with its own
// context, calls are then not batched.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(s *session.Config) { s.DialOptions = append(s.DialOptions, options...) }
}

// Dial returns a client for a cluster, given some of its nodes as "HOST:PORT[,…]" or its ZooKeeper as
// "zk://HOST:PORT[,…]/PATH". It checks the address and does not wait for the network.
func Dial(ctx context.Context, cluster string, options ...Option) (*Client, error) {
	s := session.Config{Timeout: defaultTimeout}
	for _, option := range options {
		option(&s)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case s.Timeout < 0:
		return nil, region.Errorf(region.ErrInvalid, "the timeout cannot be negative: %v", s.Timeout)
	case s.CacheRoutes < 0:
		return nil, region.Errorf(region.ErrInvalid, "the size of the cache cannot be negative: %d", s.CacheRoutes)
	}
	if err := rpc.CheckToken(s.Credentials.Token); err != nil {
		return nil, err
	}
	dialled, err := session.Dial(cluster, s)
	if err != nil {
		return nil, err
	}
	return &Client{dialled}, nil
}

// Close ends the client's connections. Operations that need one fail from then on.
func (c *Client) Close() error { return c.session.Close() }

// Stats counts what a [Client] has done.
type Stats struct {
	// Hits and Misses count the keys that were, and were not, in the route cache.
	Hits, Misses uint64
	// Lookups counts the questions that misses caused, at all three levels.
	Lookups uint64
	// Evictions counts the routes that were dropped to make room.
	Evictions uint64
	// Retries counts the attempts that followed a refusal, or a call with no reply.
	Retries uint64
	// Routes is how many routes are cached now, leaving out those of -ROOT- and .META..
	Routes int
}

// Stats returns the counts since [Dial].
func (c *Client) Stats() Stats {
	cache := c.session.Locator().Stats()
	return Stats{
		Hits: cache.Hits, Misses: cache.Misses, Lookups: cache.Lookups, Evictions: cache.Evictions,
		Retries: c.session.Retries(), Routes: cache.Routes,
	}
}
