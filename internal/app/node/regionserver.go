package node

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/app/gateway"
	"github.com/rootmeta/rootmeta/internal/app/metrics"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/index"
	"github.com/rootmeta/rootmeta/internal/engine/objects"
	"github.com/rootmeta/rootmeta/internal/engine/owner"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/member/executable"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// NewRegionServer opens a row store, and registers a region server's services with the parts.
func NewRegionServer(config Config, parts Parts) (*Role, error) {
	config, err := config.complete("")
	if err != nil {
		return nil, err
	}
	config.Group = cmp.Or(config.Group, config.Handlers.Group())
	r, err := newRole(config, parts, coord.Member{Role: coord.RoleRegionServer, Group: config.Group, Zone: config.Zone})
	if err != nil {
		return nil, err
	}
	log := config.Logger.With("server", parts.Address)
	var build, digest string
	if len(config.Handlers.Tables()) > 0 {
		build, digest = executable.Build(), executable.Digest()
	}
	own, err := owner.New(member.Config{
		Cluster: parts.Address, Endpoint: parts.Address, Group: config.Group, Zone: config.Zone, Weight: config.Weight,
		Token: config.Credentials.Token, TLS: config.Credentials.TLS, DialOptions: config.DialOptions,
		SessionTimeout: config.SessionTimeout, Lease: config.Lease, Build: build, Logger: config.Logger,
	}, parts.Store)
	if err != nil {
		return nil, errors.Join(err, r.disconnect())
	}
	rows, err := rowstore.Open(host.Config{
		Store: parts.Store, Owner: own, Cache: parts.Share.Cache, MemoryBytes: parts.Share.MemtableBytes,
		CheckpointEntries: config.CheckpointEntries, Log: log, Observe: parts.Observe,
	})
	if err != nil {
		own.Close()
		return nil, errors.Join(err, r.disconnect())
	}
	meter := metrics.NewMeter(config.Handlers)
	d := &regionServerService{
		config: config,
		role:   r,
		owner:  own,
		meter:  meter,
		rows: objects.New(objects.Config{
			Server: parts.Address, Store: parts.Store, Rows: rows, Handlers: config.Handlers, Log: log,
			Client: r.client, Confirm: own.Confirm, Build: digest, Observer: metered{meter, parts.Methods}, Exhausted: parts.Exhausted,
		}),
		expediter: newExpediter(parts.Coordinator, r.pool, config.Logger),
	}
	wire.RegisterRowsServer(parts.Services, d.rows.RowsService())
	wire.RegisterObjectsServer(parts.Services, d.rows.ObjectsService())
	wire.RegisterWatchesServer(parts.Services, d.rows.WatchesService())
	wire.RegisterIndexServer(parts.Services, index.NewService(rows, d.expediter.add))
	r.service = d
	return r, nil
}

type regionServerService struct {
	config    Config
	role      *Role
	rows      *objects.Server
	owner     *owner.Owner
	expediter *expediter
	meter     *metrics.Meter
	joined    atomic.Bool
	cancel    context.CancelFunc
	running   sync.WaitGroup
}

func (d *regionServerService) start(ctx context.Context, fail func(error)) error {
	if err := d.owner.Join(ctx, d.rows); err != nil {
		return err
	}
	ctx, d.cancel = context.WithCancel(context.WithoutCancel(ctx))
	d.running.Go(func() { d.expediter.run(ctx) })
	d.running.Go(func() {
		select {
		case <-d.owner.Done():
			fail(d.owner.Err())
		case <-ctx.Done():
		}
	})
	if !d.config.NoFollowers && d.config.Group == "" {
		d.running.Go(func() { d.role.keepFollowing(ctx, d.rows.Store, d.owner.Regions, d.config.Logger) })
	}
	d.joined.Store(true)
	return nil
}

func (d *regionServerService) stop(ctx context.Context) (err error) {
	if d.joined.Load() {
		d.cancel()
		d.running.Wait()
		err = d.owner.Shutdown(ctx)
		d.rows.Flush(ctx)
	}
	defer d.owner.Close()
	return errors.Join(err, d.rows.Stop())
}

// shortenJournals spares a region server's next start their replay. With ctx done, it does nothing.
func (r *Role) shortenJournals(ctx context.Context) {
	if d, ok := r.service.(*regionServerService); ok {
		d.rows.ShortenJournals(ctx)
	}
}

// describe calls a server dead only if it has not joined, or has been declared so.
func (d *regionServerService) describe(line *wire.ServerInfo) {
	line.StartCode, line.Build, line.Methods = d.owner.StartCode(), d.owner.Config().Build, d.meter.Methods()
	if !d.joined.Load() || d.owner.Dead() {
		line.State = gateway.StateDead
		return
	}
	line.Regions, line.Zone, line.Weight = uint64(d.owner.Regions()), d.config.Zone, cmp.Or(d.config.Weight, 1)
	if err := d.owner.Trouble(); err != nil {
		line.Trouble = err.Error()
	}
}

// serving reports whether it can answer reads: under its lease or, if the store is slow, by confirming each.
func (d *regionServerService) serving() bool {
	return d.joined.Load() && (d.owner.Leased() || d.owner.Readable() && !d.owner.Dead())
}
