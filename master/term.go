package master

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/store/groups"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/autopilot"
	"github.com/rootmeta/rootmeta/master/internal/bulk"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/check"
	"github.com/rootmeta/rootmeta/master/internal/failover"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/migration"
	"github.com/rootmeta/rootmeta/master/internal/planner"
	"github.com/rootmeta/rootmeta/master/internal/repair"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/schema"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/sweep"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/master/internal/trail"
)

// A term is the parts that one master leads with. None outlives it: the next begins from the journal.
// The term only wires them together, and is given to none of them.
type term struct {
	number  uint64
	state   *state.State
	journal *shard.Shard[struct{}]
	client  *client.Client

	workers    *job.Workers
	jobs       *job.Runner
	roster     *servers.Roster
	root       *systable.RootPointer
	system     *systable.Tables
	history    *systable.History
	trail      *trail.Trail
	procedures *reshape.Procedures
	failover   *failover.Reconciler
	tables     *schema.Tables
	catalog    *schema.Catalog
	pause      *autopilot.Pause
	balancer   *autopilot.Autopilot
	settings   *systable.Settings
	boundaries *systable.Boundaries
	checker    *check.Checker
	staging    *bulk.Staging
	restores   *bulk.Restores
	migrations *bulk.Migrations
	repairer   *repair.Repairer
	sweeper    *sweep.Sweeper
}

// lead runs a term, on the master's shard as it was claimed for that, until ctx ends or the term fails.
func (m *Master) lead(ctx context.Context, number uint64, replica *state.Replica, journal *shard.Shard[struct{}], pool *rpc.Pool, alone bool) (err error) {
	ctx, resign := context.WithCancelCause(ctx)
	t := &term{number: number, journal: journal, workers: job.NewWorkers(ctx, func() { resign(nil) })}
	log := m.config.Logger.With("term", number)
	st := state.Lead(ctx, resign, number, replica, journal)
	t.state = st
	if err := migration.Begin(ctx, m.store, log); err != nil {
		return err
	}
	t.client, err = client.Dial(ctx, m.config.Address, func(c *session.Config) {
		c.Credentials, c.DialOptions = rpc.Credentials{TLS: m.config.TLS, Token: m.config.Token}, m.config.DialOptions
		c.Timeout, c.Alive = systable.TryTimeout, func(address string) context.Context {
			if address == m.config.Address { // The master may have the port of a server before it.
				return nil
			}
			return t.roster.AliveAt(address)
		}
	})
	if err != nil {
		return err
	}
	defer t.client.Close()
	defer t.workers.Stop()
	kinds, err := groups.Load(ctx, m.store)
	if err != nil {
		return err
	}
	t.roster = servers.NewRoster(t.workers, st, m.store, kinds, log, alone)
	if err := migration.Finish(ctx, m.store, st, t.roster, log); err != nil {
		return err
	}
	if err := m.begin(t, st, pool, log); err != nil {
		return err
	}
	m.leading.Store(t)
	defer m.leading.Store(nil)
	log.Info("elected master")
	<-ctx.Done()
	return context.Cause(ctx)
}

// begin builds the term's parts, from the bottom up, and takes up what earlier masters left.
func (m *Master) begin(t *term, st *state.State, pool *rpc.Pool, log *slog.Logger) error {
	c, locks := m.config, &keylock.Locks{}
	limits := planner.Limits{SplitBytes: c.SplitBytes, MetaSplitRows: c.MetaSplitRows, SplitRate: c.SplitRate, MergeAfter: c.MergeAfter, BalanceEvery: c.BalanceEvery}

	t.jobs = job.NewRunner(t.workers, st, log)
	detector := servers.NewDetector(t.roster, m.coordinator, pool, t.jobs.Busy)
	t.root = systable.NewRootPointer(st, m.coordinator)
	t.system = systable.New(t.client, pool, t.roster, st, t.root)
	t.history = systable.NewHistory(t.system, log)
	t.trail = trail.New(st, t.system, log)
	placer := reshape.NewPlacer(st, t.roster, detector, limits)
	t.settings, t.boundaries = systable.NewSettings(t.system), systable.NewBoundaries(t.system)
	t.procedures = reshape.NewProcedures(st, t.jobs, locks, t.roster, placer, t.system, t.history, t.boundaries)
	t.sweeper = sweep.New(st, m.store, t.roster, t.system, log)
	t.failover = failover.New(t.workers, st, locks, t.roster, detector, t.system, t.procedures, log)
	t.tables = schema.NewTables(st, m.store, locks, t.roster, t.system, t.procedures, t.settings, t.boundaries)
	t.catalog = schema.NewCatalog(st, locks, t.system, t.procedures, t.settings)
	t.pause = autopilot.NewPause(st, t.jobs, log)
	splitter := autopilot.NewSplitter(autopilot.Limits{Cluster: limits, Settings: t.settings}, t.workers, t.pause, t.roster, t.procedures)
	balancer := autopilot.NewBalancer(st, locks, t.roster, detector, t.system, placer, t.procedures)
	t.balancer = autopilot.New(balancer, splitter, autopilot.NewMerger(splitter, t.boundaries, t.system), t.pause, t.inFlux)
	t.checker = check.New(&st.Counters, m.store, locks, t.roster, placer, t.system, t.jobs, t.inFlux)
	t.staging = bulk.NewStaging(st, m.store, locks, log)
	seals := bulk.NewSeals(st, m.store, locks, t.roster, t.system, log)
	t.restores = bulk.NewRestores(st, t.jobs, locks, t.system, t.procedures, t.tables, seals, t.boundaries)
	t.migrations = bulk.NewMigrations(st, locks, t.system, t.procedures, t.tables, seals, t.staging)
	t.repairer = repair.New(st, m.store, locks, t.roster, placer, t.system, t.procedures, t.staging)

	var inherited []string
	isNew, err := t.tables.Bootstrap()
	if err == nil { // Procedures get their locks back before anything else runs.
		err = t.procedures.Resume(func(p *reshape.Procedure) {
			if p.Requested {
				inherited = append(inherited, p.Id)
			}
			if !isNew {
				log.Info("resuming a procedure", "kind", p.Kind, "table", p.Table, "id", p.Id)
			}
		})
	}
	if err != nil {
		return err
	}
	for _, loop := range []func(context.Context){detector.Run, t.root.Run, t.history.Run, t.trail.Run, t.settings.Run, t.failover.Run, t.failover.RunExpedited} {
		t.workers.Go(loop)
	}
	t.workers.Go(func(ctx context.Context) { st.KeepWitness(ctx, m.store) })
	t.workers.Go(func(ctx context.Context) { t.trail.Settle(ctx, inherited) })
	t.workers.Every(autopilot.SplitEvery, splitter.Round)
	t.workers.Every(c.BalanceEvery, t.balancer.Round)
	t.workers.Every(time.Second, t.boundaries.Offload)
	t.workers.Every(sweep.Every, t.sweeper.Round)
	t.workers.Every(time.Second, st.Expire)
	t.workers.Every(time.Second, t.restores.DropAbandoned)
	t.workers.Every(2*time.Second, seals.UnsealLeftovers)
	t.workers.Every(time.Minute, t.staging.Sweep)
	return nil
}

func (t *term) ended() bool { return t.workers.Context().Err() != nil }

// settled reports whether every lookup that can be answered gets a route to a live built-in server.
func (t *term) settled() bool {
	return !t.tables.Bootstrapping() && t.failover.Settled() && t.root.Published()
}

// inFlux reports whether servers are being recovered, or tables created or dropped.
func (t *term) inFlux() bool {
	return t.failover.Recovering() || slices.ContainsFunc(t.jobs.Procedures(), func(p *wire.ProcedureInfo) bool {
		return change.Kind(p.GetKind()) == change.Create || change.Kind(p.GetKind()) == change.Drop
	})
}
