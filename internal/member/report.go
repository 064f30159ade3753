package member

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// maxSizes bounds the sizes that are remembered. Past it, the smaller half is forgotten.
const maxSizes = 8192

// A summary is the part of a report that takes measuring.
type summary struct {
	rate, work float64
	bytes      uint64
	regions    []*owned
	loads      []*wire.Load // one for each
}

// report returns what a poll tells the master. It calls no code of the program's, so a Measure
// that hangs cannot stop the heartbeat.
func (in *incarnation) report() *wire.Report {
	kind := in.member.kind
	report := &wire.Report{LapsedMillis: uint64(kind.Lapsed(in.lease).Milliseconds())}
	kind.Report(report)
	if s := in.summary.Load(); s != nil {
		report.Rate, report.Work, report.Bytes = s.rate, s.work, s.bytes
		for i, o := range s.regions {
			if !o.closing() {
				report.Loads = append(report.Loads, s.loads[i])
			}
		}
	}
	return report
}

func (in *incarnation) census() *wire.Census {
	in.counting.Lock()
	defer in.counting.Unlock()
	in.censuses++
	return &wire.Census{Regions: in.regions.counts(), Number: in.censuses}
}

// keepMeasuring refreshes the summary until ctx ends.
func (in *incarnation) keepMeasuring(ctx context.Context) {
	known := in.sizes.known
	for last := time.Now(); wait.Sleep(ctx, tickEvery) == nil; {
		now := time.Now()
		due := in.meter.tick(now.Sub(last), in.running.slotted())
		last = now
		measured, errs := in.measure(ctx, due)
		in.sizes.Lock()
		for i, o := range due {
			in.meter.setCost(o, measured[i].Cost, in.member.handler.Charged(o.route()))
			if errs[i] == nil && measured[i] != (Size{}) {
				known[o] = measured[i]
			} else if errs[i] == nil {
				delete(known, o)
			}
		}
		known.prune()
		in.sizes.Unlock()

		s := &summary{}
		for _, size := range known {
			s.bytes += size.Bytes
		}
		s.rate, s.work, s.regions = in.meter.summary()
		for _, o := range known.largest() {
			if !slices.Contains(s.regions, o) {
				s.regions = append(s.regions, o)
			}
		}
		for _, o := range s.regions {
			s.loads = append(s.loads, in.load(o, known[o]))
		}
		in.summary.Store(s)
	}
}

// measure asks the Handler for the size of each region.
func (in *incarnation) measure(ctx context.Context, regions []*owned) ([]Size, []error) {
	measured := make([]Size, len(regions))
	if len(regions) == 0 {
		return measured, make([]error, len(regions))
	}
	written := make([]Size, len(regions)) // An overdue call may still write to this.
	errs := in.member.fanOut(ctx, &fanOut{
		what:  "Measure",
		size:  len(regions),
		route: func(i int) region.Route { return regions[i].route() },
		call: func(ctx context.Context, i int) (err error) {
			switch {
			case regions[i].closing():
				return in.notOwner(regions[i].table(), regions[i].start())
			case in.member.stuckMeasures.Load() >= fanOutWorkers:
				return overdueError{"an earlier Measure", in.member.config.HandlerTimeout}
			}
			written[i], err = in.member.handler.Measure(ctx, regions[i].route())
			return err
		},
		overdue: func(int) { in.member.stuckMeasures.Add(1) },
		late:    func(int, error) { in.member.stuckMeasures.Add(-1) },
	})
	for i, err := range errs {
		if err == nil {
			measured[i] = written[i]
		}
	}
	return measured, errs
}

// loads answers a Measure command.
func (in *incarnation) loads(ctx context.Context, routes []region.Route) []*wire.Load {
	loads := make([]*wire.Load, len(routes))
	var open []*owned
	var positions []int
	for i, r := range routes {
		if o := in.regions.exactly(r); o != nil {
			open, positions = append(open, o), append(positions, i)
		} else {
			err := region.Errorf(region.ErrStaleRoute, "%s does not serve %v", in.member.config.Endpoint, r)
			loads[i] = &wire.Load{Route: rpc.WireRoute(r), Error: rpc.WireError(err)}
		}
	}
	measured, errs := in.measure(ctx, open)
	for i, o := range open {
		load := in.load(o, measured[i])
		load.Error = rpc.WireError(errs[i])
		loads[positions[i]] = load
	}
	return loads
}

func (in *incarnation) load(o *owned, size Size) *wire.Load {
	load := &wire.Load{Route: rpc.WireRoute(o.route()), Bytes: size.Bytes, Rows: size.Rows, RateSplitKey: []byte(in.meter.splitKey(o))}
	if load.Rate, load.Work = in.meter.rate(o); usable(size.Cost) > 0 {
		load.Rate, load.Work = size.Cost, size.Cost
	}
	if size.SplitKey > o.start() && o.route().Contains(size.SplitKey) {
		load.SizeSplitKey = []byte(size.SplitKey)
	}
	return load
}

// sizes holds the last size of regions that have been active. A region grows only while it is
// active, so one that needs a split is among them even after it has gone quiet.
type sizes map[*owned]Size

func (known sizes) prune() {
	maps.DeleteFunc(known, func(o *owned, _ Size) bool { return o.closing() })
	if len(known) <= maxSizes {
		return
	}
	keep := known.largest()
	bytes := make([]uint64, 0, len(known))
	for _, size := range known {
		bytes = append(bytes, size.Bytes)
	}
	slices.Sort(bytes)
	maps.DeleteFunc(known, func(o *owned, size Size) bool {
		return size.Bytes <= bytes[len(bytes)/2] && o.table() != region.MetaTable && !slices.Contains(keep, o)
	})
}

// largest returns the regions with most bytes and those with most rows. Those of .META., which
// splits by rows, are ranked apart, so that users' longer regions cannot hide them.
func (known sizes) largest() []*owned {
	byBytes := ranking[*owned]{score: func(o *owned) float64 { return float64(known[o].Bytes) }}
	byRows := ranking[*owned]{score: func(o *owned) float64 { return float64(known[o].Rows) }}
	meta := byRows
	for o := range known {
		byBytes.offer(o)
		if o.table() == region.MetaTable {
			meta.offer(o)
		} else {
			byRows.offer(o)
		}
	}
	return slices.Concat(byBytes.best, byRows.best, meta.best)
}
