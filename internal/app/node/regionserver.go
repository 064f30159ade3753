package node

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/app/gateway"
	"github.com/rootmeta/rootmeta/internal/batch"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/engine/index"
	"github.com/rootmeta/rootmeta/internal/engine/objects"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/regionserver"
)

// NewRegionServer opens a row store, and registers a region server's services with the parts.
func NewRegionServer(config Config, parts Parts) (*Role, error) {
	config, err := config.complete("")
	if err != nil {
		return nil, err
	}
	r, err := newRole(config, parts, coord.Member{Role: coord.RoleRegionServer, Group: config.Group, Zone: config.Zone})
	if err != nil {
		return nil, err
	}
	log := config.Logger.With("server", parts.Address)
	rows, err := rows.Open(rows.Config{
		Store: parts.Store, Cache: parts.Share.Cache, MemoryBytes: parts.Share.MemtableBytes, CheckpointEntries: config.CheckpointEntries,
		Log: log, Observe: parts.Observe,
	})
	if err != nil {
		return nil, errors.Join(err, r.disconnect())
	}
	d := &regionServerService{
		config: regionserver.Config{
			Cluster: parts.Address, Endpoint: parts.Address, Group: config.Group, Zone: config.Zone, Weight: config.Weight,
			Token: config.Credentials.Token, TLS: config.Credentials.TLS, DialOptions: config.DialOptions,
			SessionTimeout: config.SessionTimeout, Lease: config.Lease, Logger: config.Logger,
		},
		role:      r,
		batches:   batch.NewServer(parts.Services),
		rows:      objects.New(objects.Config{Server: parts.Address, Store: parts.Store, Rows: rows, Handlers: config.Handlers, Log: log, Observe: parts.ObserveMethod}),
		follows:   !config.NoFollowers && config.Group == "",
		expediter: newExpediter(parts.Coordinator, r.pool, config.Logger),
	}
	wire.RegisterRowsServer(d.batches, d.rows.RowsService())
	wire.RegisterObjectsServer(d.batches, d.rows.ObjectsService())
	wire.RegisterIndexServer(parts.Services, index.NewService(rows, d.expediter.add))
	r.service = d
	return r, nil
}

type regionServerService struct {
	config    regionserver.Config
	role      *Role
	rows      *objects.Server
	batches   *batch.Server
	follows   bool
	expediter *expediter
	server    atomic.Pointer[regionserver.Server] // nil until it has joined
	cancel    context.CancelFunc
	running   sync.WaitGroup
}

func (d *regionServerService) start(ctx context.Context, fail func(error)) error {
	if err := format.Await(ctx, d.role.parts.Store, d.config.Logger); err != nil {
		return err
	}
	server, err := regionserver.Join(ctx, d.config, d.rows)
	if err != nil {
		return err
	}
	d.rows.Attach(server)
	ctx, d.cancel = context.WithCancel(context.WithoutCancel(ctx))
	d.running.Go(func() { d.expediter.run(ctx) })
	d.running.Go(func() {
		select {
		case <-server.Done():
			fail(server.Err())
		case <-ctx.Done():
		}
	})
	if d.follows {
		d.running.Go(func() { d.role.keepFollowing(ctx, d.rows.Store, server.Regions, d.config.Logger) })
	}
	d.server.Store(server)
	return nil
}

func (d *regionServerService) stop(ctx context.Context) (err error) {
	if server := d.server.Load(); server != nil {
		d.cancel()
		d.running.Wait()
		err = server.Shutdown(ctx)
	}
	d.batches.Close()
	return errors.Join(err, d.rows.Stop())
}

// describe calls a server dead only if it has not joined, or has been declared so.
func (d *regionServerService) describe(line *wire.ServerInfo) {
	server, vitals := d.server.Load(), d.rows.Vitals()
	if line.StartCode = vitals.StartCode(); server == nil || vitals.Dead() {
		line.State = gateway.StateDead
		return
	}
	line.Regions, line.Zone, line.Weight = uint64(server.Regions()), d.config.Zone, cmp.Or(d.config.Weight, 1)
	if err := vitals.Trouble(); err != nil {
		line.Trouble = err.Error()
	}
}

// serving reports whether it can answer reads: under its lease or, if the store is slow, by confirming each.
func (d *regionServerService) serving() bool {
	server, vitals := d.server.Load(), d.rows.Vitals()
	return server != nil && (server.Leased() || vitals.Readable() && !vitals.Dead())
}
