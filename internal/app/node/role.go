package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/access"
	"github.com/rootmeta/rootmeta/internal/app/autoshard"
	"github.com/rootmeta/rootmeta/internal/app/gateway"
	"github.com/rootmeta/rootmeta/internal/base/version"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/engine/objects"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// gatewayTimeout bounds what a gateway does for a caller who set no deadline.
const gatewayTimeout = 30 * time.Second

// Parts are the surroundings of one [Role]. They stay the caller's to close, after the role has stopped.
type Parts struct {
	// Address is where calls reach Services, through Config.DialOptions.
	Address     string
	Services    grpc.ServiceRegistrar
	Store       store.Store
	Coordinator coord.Coordinator
	// Share is a region server's. If its cache has no directory, rows stay in memory.
	Share Share
	// Alone tells a master that no earlier built-in server can still be running.
	Alone bool
	// HTTP is the address to publish for the node's page, and Observe the row store's hook. Both are optional.
	HTTP    string
	Observe func(what string, took time.Duration)
	// Shortcuts, which are optional, come after Config.DialOptions for the role's own client.
	Shortcuts []grpc.DialOption
	// Gate is nil if the cluster has no secret.
	Gate *access.Gate
	// Methods and Exhausted are optional too, and are those of [objects.Config].
	Methods   objects.Observer
	Exhausted func() error
}

// A Role is one master or one region server, with its gateway and without a listener. A [Node] runs
// roles on real ports; a simulation runs them on parts of its own.
type Role struct {
	parts   Parts
	member  coord.Member
	service service
	pool    *rpc.Pool
	client  *client.Client
	ending
	stopping sync.Once
}

// A service is what sets a master apart from a region server.
type service interface {
	// start returns once the process has joined. It calls fail if it later cannot go on.
	start(ctx context.Context, fail func(error)) error
	// stop hands over what it can. With ctx done, it tells nobody.
	stop(ctx context.Context) error
	// describe fills in what it knows of the role's line of the status.
	describe(*wire.ServerInfo)
	// serving reports whether it should be sent requests.
	serving() bool
}

func newRole(config Config, parts Parts, member coord.Member) (*Role, error) {
	c, err := client.Dial(context.Background(), parts.Address,
		client.WithTLS(config.Credentials.TLS), client.WithToken(config.Credentials.Token), client.WithDialOptions(config.DialOptions...),
		client.WithDialOptions(parts.Shortcuts...), client.WithTimeout(gatewayTimeout), client.WithLogger(config.Logger))
	if err != nil {
		return nil, err
	}
	member.Server, member.HTTP, member.Version, member.Format = parts.Address, parts.HTTP, version.String(), format.Current
	r := &Role{
		parts:  parts,
		member: member,
		pool:   rpc.NewPool(config.Credentials, config.DialOptions...),
		client: c,
		ending: newEnding(),
	}
	wire.RegisterGatewayServer(parts.Services, gateway.New(gateway.Config{
		Coordinator: parts.Coordinator, Store: parts.Store, Client: c, Pool: r.pool, Self: r.self,
	}))
	wire.RegisterWatchRelayServer(parts.Services, gateway.NewWatchRelay(c))
	autoshard.Register(parts.Services, autoshard.Config{Client: c, MayRead: parts.Gate.MayRead, Log: config.Logger})
	return r, nil
}

func (r *Role) self() *wire.ServerInfo {
	m := r.member
	line := &wire.ServerInfo{Role: m.Role, Server: m.Server, Group: m.Group, State: gateway.StateUp, Version: m.Version, Http: m.HTTP}
	r.service.describe(line)
	return line
}

// Address returns the advertised address.
func (r *Role) Address() string { return r.parts.Address }

// Register lists the role with the coordinator. Start does so too; calling this first lets a new
// master see the servers that are about to join.
func (r *Role) Register(ctx context.Context) error {
	return r.parts.Coordinator.Register(ctx, r.member)
}

// Start returns once the role has joined, for which a region server needs a master. Its services
// must be reachable. Start must return before the role is stopped, which it must be even if Start fails.
func (r *Role) Start(ctx context.Context) error {
	if err := r.Register(ctx); err != nil {
		return err
	}
	return r.service.start(ctx, r.end)
}

// Shutdown stops the role: a master resigns, and a region server hands its regions over.
func (r *Role) Shutdown(ctx context.Context) (err error) {
	r.stopping.Do(func() {
		err = errors.Join(r.service.stop(ctx), r.disconnect())
		r.end(nil)
	})
	return err
}

// Crash stops the role without a word to the coordinator or to any other node. To keep its last
// writes from the store as well, cut that off first.
func (r *Role) Crash() {
	_ = r.Shutdown(doneContext()) // A crash reports nothing.
}

func (r *Role) disconnect() error {
	return errors.Join(r.client.Close(), r.pool.Close())
}

func doneContext() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
