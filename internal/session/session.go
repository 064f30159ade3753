// Package session is what lies beneath the client: the connections, the way to the master, the
// locator's calls, the one retry loop, and the polling of jobs. It speaks the types of package wire.
package session

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/recent"
	"github.com/rootmeta/rootmeta/internal/coord/discover"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/locator"
)

// Config holds what the client's options set.
type Config struct {
	Credentials   rpc.Credentials
	DialOptions   []grpc.DialOption
	CacheRoutes   int
	Timeout       time.Duration // of each operation; 0 for none
	FollowerReads bool
	Log           *slog.Logger
	// Alive is for the master, which knows when a server is dead. See [rpc.Pool].
	Alive func(address string) context.Context
}

// A Session talks to one cluster. It is safe for concurrent use.
type Session struct {
	pool    *rpc.Pool
	polls   openPolls
	finder  *discover.Finder
	locator *locator.Locator
	views   *recent.Cache[string, *view]
	// rowStores has the uids of tables whose groups are known to be of row-store servers.
	rowStores *lru.Cache[string, struct{}]
	timeout   time.Duration
	log       *slog.Logger
	retries   atomic.Uint64
	close     func() error
}

// Dial checks a cluster's address, and does not wait for the network.
func Dial(cluster string, config Config) (_ *Session, err error) {
	s := &Session{pool: rpc.NewPool(config.Credentials, config.DialOptions...), timeout: config.Timeout, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler))}
	s.pool.Alive = config.Alive
	if s.finder, err = discover.New(cluster, s.pool, s.log, config.Credentials.TLS); err != nil {
		return nil, err // The pool has no connection yet.
	}
	s.views = recent.New(viewPolicy, s.readView)
	s.rowStores, _ = lru.New[string, struct{}](maxViews) // It refuses only a size below 1.
	s.locator = locator.New(newSource(s.finder, s.pool, config.FollowerReads), config.CacheRoutes)
	s.close = sync.OnceValue(func() error {
		defer s.views.Close()
		return errors.Join(s.pool.Close(), s.finder.Close())
	})
	return s, nil
}

// Close ends the connections.
func (s *Session) Close() error { return s.close() }

// Conn returns the way to call one server, with no retry.
func (s *Session) Conn(address string) grpc.ClientConnInterface { return s.pool.Conn(address) }

// Locator returns the cache of routes.
func (s *Session) Locator() *locator.Locator { return s.locator }

// Timeout returns what bounds each operation, or 0.
func (s *Session) Timeout() time.Duration { return s.timeout }

// Retries counts the attempts that followed a refusal, or a call with no reply.
func (s *Session) Retries() uint64 { return s.retries.Load() }
