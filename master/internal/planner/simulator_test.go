package planner

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/rootmeta/rootmeta/internal/route/keysample"
	"github.com/rootmeta/rootmeta/region"
)

// A world is one table on simulated servers. Its keys are numbers, and each has a rate.
type world struct {
	random  *rand.Rand
	limits  Limits
	servers []Server
	regions []*simulated // in order
	// below[k] is the load of the keys before k.
	below  []float64
	rising float64 // the load on keys that only go up
	noise  float64 // of each figure in a report, beyond what chance gives
	now    time.Duration
	memory Memory
	epoch  uint64

	changes int
	last    Step
	moved   float64
}

type simulated struct {
	from, to int
	server   string
	epoch    uint64
	// measured lags the true load, as a server's figure does.
	measured        float64
	born, hot, busy time.Duration
	automatic       bool // its start is
}

const round = 5 * time.Second

func keyName(k int) string { return strconv.Itoa(100_000_000 + k)[1:] }

func (w *world) keys() int { return len(w.below) - 1 }

func (w *world) load(r *simulated) float64 {
	if r.to == w.keys() {
		return w.below[r.to] - w.below[r.from] + w.rising
	}
	return w.below[r.to] - w.below[r.from]
}

func (w *world) route(r *simulated) region.Route {
	return region.Route{Region: region.Region{Table: "t", Range: region.Range{Start: keyName(r.from), End: keyName(r.to)}}, Server: r.server, Epoch: r.epoch}
}

func (w *world) add(from, to int, server string, automatic bool) *simulated {
	w.epoch++
	r := &simulated{from: from, to: to, server: server, epoch: w.epoch, born: w.now, busy: w.now, hot: w.now, automatic: automatic}
	r.measured = w.load(r)
	return r
}

func (w *world) samples(r *simulated) (keys []string) {
	for i := range min(512, int(w.load(r)*round.Seconds())) {
		at := w.below[r.from] + w.random.Float64()*w.load(r)
		if at >= w.below[r.to] {
			keys = append(keys, fmt.Sprintf("%s-%08d-%03d", keyName(r.to-1), w.now/time.Second, i))
		} else {
			keys = append(keys, keyName(sort.Search(len(w.below), func(k int) bool { return w.below[k] > at })-1))
		}
	}
	return keys
}

// report returns what the servers say: their eight busiest regions, or all if they are surveyed.
func (w *world) report() (g Group, of map[uint64]*simulated) {
	g, of = Group{Servers: slices.Clone(w.servers), Limits: w.limits}, map[uint64]*simulated{}
	all := make([][]Region, len(g.Servers))
	for i := range g.Servers {
		s := &g.Servers[i]
		for _, r := range w.regions {
			if r.server != s.Name {
				continue
			}
			load := max(0, r.measured*(1+w.noise*w.random.NormFloat64())+math.Sqrt(r.measured/6)*w.random.NormFloat64())
			if s.Total, s.Load, of[r.epoch] = s.Total+1, s.Load+load, r; load > 0 {
				all[i] = append(all[i], Region{Route: w.route(r), Load: load, Rate: load})
			}
		}
		slices.SortFunc(all[i], func(a, b Region) int { return cmp.Compare(b.Load, a.Load) })
		s.Counts, s.Regions = map[string]int{"t": s.Total}, all[i][:min(len(all[i]), 8)]
	}
	surveyed, p := g.ToSurvey(), newModel(g).pools[0]
	uneven := slices.ContainsFunc(p.nodes, func(n *node) bool { return p.over(n, p.mean, settled) })
	for i := range g.Servers {
		s := &g.Servers[i]
		for j := range s.Regions {
			r := &s.Regions[j]
			if r.Rate > w.limits.SplitRate {
				r.RateSplitKey = keysample.Halve(w.samples(of[r.Route.Epoch]))
			}
			if slices.Contains(surveyed, i) && r.Load > w.limits.Floor() && uneven { // No other would be cut.
				r.SplitPoints = keysample.SplitPoints(w.samples(of[r.Route.Epoch]))
			}
		}
		if slices.Contains(surveyed, i) {
			s.Regions = all[i]
		}
	}
	return g, of
}

func (w *world) step() {
	w.now += round
	for _, r := range w.regions {
		r.measured += (w.load(r) - r.measured) * (1 - math.Exp(-round.Seconds()/4))
		if r.measured <= w.limits.SplitRate {
			r.hot = w.now
		}
		if r.measured >= w.limits.QuietRate() {
			r.busy = w.now
		}
	}
	g, of := w.report()
	steps, memory := g.Plan(w.memory, Options{})
	w.memory = memory
	for _, step := range steps {
		w.apply(step, g)
	}
	for _, s := range g.Servers {
		for _, r := range s.Regions {
			if step, due := w.limits.Split(r, w.now-of[r.Route.Epoch].hot); due && slices.Contains(w.regions, of[r.Route.Epoch]) {
				w.apply(step, g)
			}
		}
	}
	for i := 1; i < len(w.regions); i++ {
		left, right := w.regions[i-1], w.regions[i]
		figures := func(r *simulated) Region { return Region{Route: w.route(r), Load: r.measured, Rate: r.measured} }
		if step, due := w.limits.Merge(figures(left), figures(right)); due && right.automatic && w.now-max(left.busy, right.busy) > w.limits.MergeAfter {
			w.apply(step, g)
		}
	}
}

func (w *world) apply(step Step, g Group) {
	w.last = step
	at, _ := strconv.Atoi(step.Key[:min(len(step.Key), 8)])
	i := sort.Search(len(w.regions), func(i int) bool { return w.regions[i].to > at })
	switch r := w.regions[i]; step.Kind {
	case Split:
		if at > r.from {
			w.regions = slices.Replace(w.regions, i, i+1, w.add(r.from, at, r.server, r.automatic), w.add(at, r.to, r.server, true))
		}
		w.changes++
	case Merge:
		left := w.regions[i-1]
		w.regions = slices.Replace(w.regions, i-1, i+1, w.add(left.from, r.to, left.server, left.automatic))
		w.changes++
	case Move:
		known := g.Servers[slices.IndexFunc(g.Servers, func(s Server) bool { return s.Name == step.From })].Regions
		for i, r := range w.regions {
			unknown := step.Count > 0 && r.born < w.now && !slices.ContainsFunc(known, func(k Region) bool { return k.Route.Epoch == r.epoch })
			if r.server == step.From && (unknown || step.Count == 0 && w.route(r).Range == step.Keys) {
				if w.changes, w.moved, w.regions[i] = w.changes+1, w.moved+w.load(r), w.add(r.from, r.to, step.To, r.automatic); step.Count <= 1 {
					break
				}
				step.Count--
			}
		}
	}
}

// place gives a server to each region that has lost its own.
func (w *world) place(how Strategy) {
	for i, r := range w.regions {
		if !slices.ContainsFunc(w.servers, func(s Server) bool { return s.Name == r.server }) {
			g := Group{Servers: slices.Clone(w.servers), Limits: w.limits}
			for n := range g.Servers {
				s := &g.Servers[n]
				for _, other := range w.regions {
					if other.server == s.Name {
						s.Total++
					}
				}
				s.Counts = map[string]int{"t": s.Total}
			}
			w.regions[i] = w.add(r.from, r.to, g.Place([]region.Route{w.route(r)}, how)[0].Server, r.automatic)
		}
	}
}

// balance returns the busiest server's load over the mean, or over the hottest key if that is more; and
// the least load that has to move for that to be 1.
func (w *world) balance() (ratio, excess float64) {
	loads := map[string]float64{}
	for _, r := range w.regions {
		loads[r.server] += w.load(r)
	}
	var weight, largest float64
	for _, s := range w.servers {
		if !s.Draining {
			weight, largest = weight+s.Weight, max(largest, s.Weight)
		}
	}
	fair := max((w.below[w.keys()]+w.rising)/weight, w.rising/largest)
	for k := range w.keys() {
		fair = max(fair, (w.below[k+1]-w.below[k])/largest)
	}
	for _, s := range w.servers {
		if s.Draining {
			excess += loads[s.Name]
		} else {
			excess += max(0, loads[s.Name]-fair*s.Weight)
		}
		ratio = max(ratio, loads[s.Name]/s.Weight/fair)
	}
	return ratio, excess
}
