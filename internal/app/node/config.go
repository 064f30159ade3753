package node

import (
	"cmp"
	"log/slog"
	"math"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/app/api"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// The defaults of a [Config].
const (
	DefaultMasterListen       = "127.0.0.1:7600"
	DefaultRegionServerListen = "127.0.0.1:7610"
	DefaultData               = "rootmeta-data"
	DefaultServers            = 3
)

const (
	maxServers        = 64 // in one process, where each has a Badger of its own
	minSessionTimeout = 100 * time.Millisecond
	maxSessionTimeout = 10 * time.Minute
)

// Config says how to run a node. Zero values are defaults, and a node ignores what is not for it.
type Config struct {
	// Listen is HOST:PORT; port 0 picks a free one.
	Listen string
	// Advertise is how others reach the node: HOST:PORT, or a host alone for the port that it listens on.
	Advertise string
	// HTTP, if set, is the HOST:PORT of the page, the metrics and the probes. Pprof adds Go's profiles there.
	HTTP  string
	Pprof bool
	// API, if set, is the HOST:PORT of the HTTP API. The pages of APIOrigins may use it.
	API        string
	APIOrigins []string

	// ZK and Store locate a cluster. Adopt lets a master move the store to this ZooKeeper, or a standalone cluster take it.
	ZK    string
	Store string
	Adopt bool
	// Bucket, if set, has the large files of a store in PostgreSQL.
	Bucket string
	// Repair lets a master make its own state again, if that is damaged or the database has gone back in time.
	Repair bool
	// Group is a region server's, or that of a standalone cluster's. With Handlers it is by default named for one of their tables.
	Group string
	// Zone and Weight are as in regionserver.Config.
	Zone   string
	Weight float64
	// Handlers are the methods that its region servers run. Their tables are created at start.
	Handlers method.Set
	// Cache is a region server's disposable directory. If empty, it makes a temporary one.
	Cache string
	// CacheBytes bounds the cache, and MemoryBytes is the limit of the process. A standalone cluster's
	// servers share them. Zero is no bound.
	CacheBytes  uint64
	MemoryBytes int64

	// Data is a standalone cluster's directory, and Servers the number of its region servers.
	Data    string
	Servers int
	// ServerPort, if set, is the port of the first of those, and the others follow it.
	ServerPort uint16

	// SlowRequest is how long a request may take before it is logged.
	SlowRequest           time.Duration
	SessionTimeout, Lease time.Duration
	CheckpointEntries     int
	SplitBytes            uint64
	MetaSplitRows         uint64
	SplitRate             float64
	MergeAfter            time.Duration
	BalanceEvery          time.Duration
	CommitInterval        time.Duration
	// NoFollowers keeps region servers from holding warm copies of -ROOT- and .META..
	NoFollowers bool

	// Credentials are what the node presents to other nodes. The token is the cluster's secret: with
	// one, every caller needs a token, and the cluster's nodes in ZooKeeper are protected.
	Credentials rpc.Credentials
	// Secrets, if set, stand in for that token, and may change.
	Secrets *rpc.Tokens
	// Certificates, if set, secure every port, every call, and a ZooKeeper at zks://.
	Certificates *rpc.Certificates
	// Insecure allows listening beyond loopback without both Certificates and a token, and sending that token without TLS.
	Insecure bool
	// Limits are for each of the node's servers.
	Limits admit.Limits
	// ServerOptions apply to each gRPC port, and DialOptions to each call that the node makes.
	ServerOptions []grpc.ServerOption
	DialOptions   []grpc.DialOption

	Logger *slog.Logger
}

// complete fills in the defaults, and refuses what is out of range.
func (c Config) complete(listen string) (Config, error) {
	c.Listen = cmp.Or(c.Listen, listen)
	c.Data = cmp.Or(c.Data, DefaultData)
	c.Servers = cmp.Or(c.Servers, DefaultServers)
	c.SlowRequest = cmp.Or(c.SlowRequest, DefaultSlowRequest)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if group := cmp.Or(c.Group, c.Handlers.Group()); group != "" {
		if err := region.CheckName("group", group); err != nil {
			return c, err
		}
	}
	for _, origin := range c.APIOrigins {
		if err := api.CheckOrigin(origin); err != nil {
			return c, err
		}
	}
	switch {
	case len(c.APIOrigins) > 0 && c.API == "":
		return c, region.Errorf(region.ErrInvalid, "--api-origin needs --api")
	case c.Servers < 1 || c.Servers > maxServers:
		return c, region.Errorf(region.ErrInvalid, "--servers is %d; it must be from 1 to %d", c.Servers, maxServers)
	case c.SessionTimeout != 0 && (c.SessionTimeout < minSessionTimeout || c.SessionTimeout > maxSessionTimeout):
		return c, region.Errorf(region.ErrInvalid, "--session-timeout is %v; it must be from %v to %v", c.SessionTimeout, minSessionTimeout, maxSessionTimeout)
	case min(c.Limits.Requests, c.Limits.Watchers) < 0:
		return c, region.Errorf(region.ErrInvalid, "--max-requests and --max-watchers cannot be negative")
	case int(c.ServerPort)+c.Servers > math.MaxUint16:
		return c, region.Errorf(region.ErrInvalid, "--server-port %d leaves no room for %d servers", c.ServerPort, c.Servers)
	case c.SlowRequest < 0:
		return c, region.Errorf(region.ErrInvalid, "--slow-request cannot be negative")
	case c.CheckpointEntries < 0:
		return c, region.Errorf(region.ErrInvalid, "--checkpoint-entries is %d; it cannot be negative", c.CheckpointEntries)
	case !(c.SplitRate >= 0) || c.MergeAfter < 0 || c.BalanceEvery < 0:
		return c, region.Errorf(region.ErrInvalid, "the split rate, the wait before a merge and the period of balancing cannot be negative")
	}
	return c, member.CheckStanding(c.Zone, c.Weight)
}
