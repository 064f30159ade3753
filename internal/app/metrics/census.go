package metrics

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	masterTimeout = time.Second
	// indexTimeout keeps a scrape within Prometheus's default of 10 s.
	indexTimeout = 6 * time.Second
	// After reading the index the census rests this many times as long, but for at most longestRest.
	restFactor  = 50
	longestRest = time.Minute
	maxReads    = 4 // regions of the index at once
)

// A census reports the cluster as a whole. Only the leading master takes it, so nothing is counted twice.
// What cannot be read is left out, never reported as zero.
type census struct {
	Server
	leading func() bool

	servers, procedures, stuck, oldest, readable, unassigned, lag, savepoint *prometheus.Desc

	turn  chan struct{} // held to use the fields below
	index indexState
	until time.Time
}

// indexState is what the regions of -ROOT- and .META. say, taken together.
type indexState struct {
	err        error
	unassigned uint64
	lagEntries uint64
}

func newCensus(s Server, leading func() bool) *census {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	return &census{
		Server: s, leading: leading, turn: make(chan struct{}, 1),
		servers:    describe("rootmeta_region_servers", "Region servers of every group that the master knows.", "state"),
		procedures: describe("rootmeta_procedures_running", "Changes that the master is making."),
		stuck:      describe("rootmeta_procedures_stuck", "Procedures with a step that keeps failing; `rootmeta check` says why."),
		oldest:     describe("rootmeta_oldest_procedure_age_seconds", "Age of the oldest running procedure; 0 if there is none."),
		readable:   describe("rootmeta_index_readable", "1 if every region of -ROOT- and .META. answered the master."),
		unassigned: describe("rootmeta_regions_unassigned", "Regions whose row names no server."),
		savepoint:  describe("rootmeta_last_savepoint_age_seconds", "Time since the last savepoint of every table, or since the cluster was made if there has been none."),
		lag:        describe("rootmeta_follower_lag_entries", "Journal entries by which the slowest follower of -ROOT- or .META. is behind."),
	}
}

func (c *census) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{c.servers, c.procedures, c.stuck, c.oldest, c.readable, c.unassigned, c.lag, c.savepoint} {
		out <- d
	}
}

func (c *census) Collect(out chan<- prometheus.Metric) {
	if !c.leading() {
		return
	}
	report := func(d *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), masterTimeout)
	defer cancel()
	if servers, err := c.Client.Admin().Servers(ctx); err == nil {
		states := map[string]float64{"up": 0, "draining": 0, "dead": 0}
		for _, s := range servers {
			if s.Role == coord.RoleRegionServer {
				states[s.State]++
			}
		}
		for state, count := range states {
			report(c.servers, count, state)
		}
	}
	if reply, err := session.CallMaster(ctx, c.Client.Session(), "list procedures", wire.AdminClient.Procedures, &wire.ProceduresRequest{}); err == nil {
		var oldest time.Duration
		var stuck float64
		for _, p := range reply.GetProcedures() {
			oldest, stuck = max(oldest, time.Since(time.UnixMilli(p.GetStarted()))), stuck+oneIf(p.GetStuck())
		}
		report(c.procedures, float64(len(reply.GetProcedures())))
		report(c.stuck, stuck)
		report(c.oldest, oldest.Seconds())
	}
	if saved, err := c.lastSavepoint(ctx); err == nil {
		report(c.savepoint, time.Since(saved).Seconds())
	}
	index := c.recentIndex()
	report(c.readable, oneIf(index.err == nil))
	if index.err == nil {
		report(c.unassigned, float64(index.unassigned))
		report(c.lag, float64(index.lagEntries))
	}
}

// lastSavepoint falls back on when the cluster was made, so that one which has never been saved is overdue too.
func (c *census) lastSavepoint(ctx context.Context) (time.Time, error) {
	table := c.Client.Table(region.CatalogTable)
	row, err := table.Get(ctx, catalog.SavepointKey)
	if errors.Is(err, region.ErrNoRow) {
		route, err := table.Locate(ctx, catalog.SavepointKey)
		return time.UnixMilli(int64(route.ID)), err // A region's id is the time of its making.
	} else if err != nil {
		return time.Time{}, err
	}
	millis, err := strconv.ParseInt(row.Columns["time"], 10, 64)
	return time.UnixMilli(millis), err
}

// recentIndex keeps the cost of scrapes to a small share of the time, however large the index is.
func (c *census) recentIndex() indexState {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if began := time.Now(); !began.Before(c.until) {
		ctx, cancel := context.WithTimeout(context.Background(), indexTimeout)
		defer cancel()
		c.index = c.readIndex(ctx)
		rest := time.Since(began)
		if c.index.err == nil {
			rest = min(restFactor*rest, longestRest)
		}
		c.until = time.Now().Add(rest)
	}
	return c.index
}

func (c *census) readIndex(ctx context.Context) (total indexState) {
	var routes []region.Route
	for _, table := range []string{region.RootTable, region.MetaTable} {
		for route, err := range c.Client.Table(table).Routes(ctx, region.Range{}) {
			if err != nil {
				return indexState{err: err}
			}
			routes = append(routes, route)
		}
	}
	states := make([]indexState, len(routes))
	var reads errgroup.Group
	reads.SetLimit(maxReads)
	for i, route := range routes {
		reads.Go(func() error { return c.readRegion(ctx, route, &states[i]) })
	}
	total.err = reads.Wait()
	for _, s := range states {
		total.unassigned += s.unassigned
		total.lagEntries = max(total.lagEntries, s.lagEntries)
	}
	return total
}

// readRegion has the owner of a region of the index count its own rows, so no route crosses the network.
func (c *census) readRegion(ctx context.Context, route region.Route, state *indexState) error {
	if route.Server == "" {
		return errors.New("a region of the index has no server")
	}
	conn, target := c.Pool.Conn(route.Server), rpc.Target(route, route.Start)
	inspection, err := wire.NewRowsClient(conn).Inspect(ctx, target)
	if err != nil {
		return err
	}
	head := inspection.GetJournalId()
	for _, f := range inspection.GetFollowers() {
		state.lagEntries = max(state.lagEntries, head-min(head, f.GetJournalId()))
	}
	const noServer = 0
	for rest := route.Range; ; {
		request := &wire.ListRequest{Target: target, Range: rpc.WireRange(rest), StartCodes: []uint64{noServer}, CountOnly: true}
		reply, err := wire.NewIndexClient(conn).List(ctx, request)
		state.unassigned += reply.GetCount()
		if rest.Start = string(reply.GetResume()); rest.Start == "" {
			return err
		}
	}
}
