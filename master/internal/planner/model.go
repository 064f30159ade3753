package planner

import (
	"cmp"
	"maps"
	"slices"
)

// A load that is this many times below the floor counts as none.
const negligible = 100

// A model is a group as it will be after the steps so far.
type model struct {
	Group
	rules rules
	nodes []*node
	pools []*pool
	floor float64
	steps []Step
}

// A class is regions that the rules treat alike.
type class struct {
	table string
	pin   int
}

type node struct {
	*Server
	index       int
	pool        *pool // nil if it is draining
	load, bytes float64
	total       int
	counts      map[class]int
	// regions are the known ones that began here, busiest first. Each of the others is taken to have restLoad.
	regions  []*piece
	unknown  map[class]int
	restLoad float64
}

// A piece is a known region, or a part that a step will cut from one.
type piece struct {
	*Region
	class
	on *node
}

// A pool is servers that share their load: those that one pin has to itself, or all the rest.
type pool struct {
	*model
	nodes        []*node
	weight       float64
	bytes, total float64
	// mean is the load for each unit of weight. The fair level is higher if one key has more than that.
	mean, fair float64
	zones      map[string]*zone
}

func newModel(g Group) *model {
	m := &model{Group: g, rules: newRules(g), floor: g.Limits.Floor()}
	byPlace := map[string]*pool{}
	for i := range g.Servers {
		n := m.newNode(i)
		if m.nodes = append(m.nodes, n); n.Draining {
			continue
		}
		place := ""
		if pin, reserved := m.rules.reserved[n.Name]; reserved {
			place = g.Pins[pin].Place()
		}
		if byPlace[place] == nil {
			byPlace[place] = &pool{model: m}
			m.pools = append(m.pools, byPlace[place])
		}
		n.pool = byPlace[place]
		n.pool.nodes = append(n.pool.nodes, n)
	}
	m.sum()
	return m
}

func (m *model) newNode(i int) *node {
	s := &m.Servers[i]
	n := &node{Server: s, index: i, load: s.Load, bytes: float64(s.Bytes), total: s.Total, counts: make(map[class]int, len(s.Counts))}
	for table, count := range s.Counts {
		n.counts[class{table, NoPin}] = count
	}
	for pin, count := range s.Pinned {
		n.counts[class{m.Pins[pin].Table, pin}] = count
		n.counts[class{m.Pins[pin].Table, NoPin}] -= count
	}
	n.unknown, n.regions = maps.Clone(n.counts), make([]*piece, len(s.Regions))
	pieces, rest := make([]piece, len(s.Regions)), s.Load
	for j := range pieces {
		r := &s.Regions[j]
		pieces[j] = piece{r, class{r.Route.Table, m.PinOf(r.Route.Region)}, n}
		n.regions[j], rest = &pieces[j], rest-r.Load
		n.unknown[pieces[j].class]--
	}
	slices.SortStableFunc(n.regions, func(a, b *piece) int { return cmp.Compare(b.Load, a.Load) })
	n.restLoad = max(rest, 0) / float64(max(s.Total-len(s.Regions), 1))
	return n
}

// sum works out each pool's totals, which only the rules can change.
func (m *model) sum() {
	for _, p := range m.pools {
		var load float64
		p.weight, p.bytes, p.total = 0, 0, 0
		for _, n := range p.nodes {
			load, p.weight, p.bytes, p.total = load+n.load, p.weight+n.Weight, p.bytes+n.bytes, p.total+float64(n.total)
		}
		p.mean = load / p.weight
		p.fair = p.mean
	}
}

func (n *node) level() float64 { return n.load / n.Weight }

// appeal is the weight by which a server takes the regions of one that is leaving. In a rolling restart, those
// that go to a server which has had its turn need not move again.
func (s *Server) appeal() float64 {
	if s.Restarted {
		return 2 * s.Weight
	}
	return s.Weight
}

// classes returns those of which it has any, in order.
func (n *node) classes() (all []class) {
	for c, count := range n.counts {
		if count > 0 {
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b class) int { return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.pin, b.pin)) })
	return all
}

func (m *model) takes(n *node, c class) bool { return !n.Shunned && m.rules.allows(c.pin, n.Server) }

func (m *model) move(r *piece, to *node, reason string) {
	from := r.on
	m.steps = append(m.steps, Step{Kind: Move, Table: r.table, Keys: r.Route.Range, Epoch: r.Route.Epoch, From: from.Name, To: to.Name, Load: r.Load, Reason: reason})
	r.on = to
	from.add(r.class, -1, -r.Load, -float64(r.Bytes))
	to.add(r.class, 1, r.Load, float64(r.Bytes))
}

// transfer moves some regions that are not known.
func (m *model) transfer(from, to *node, c class, count int, reason string) {
	if count <= 0 {
		return
	}
	load := from.restLoad * float64(count)
	m.steps = append(m.steps, Step{Kind: Move, Table: c.table, Count: count, Pin: c.pin, From: from.Name, To: to.Name, Load: load, Reason: reason})
	from.unknown[c] -= count
	from.add(c, -count, -load, 0)
	to.add(c, count, load, 0)
}

func (n *node) add(c class, count int, load, bytes float64) {
	n.counts[c] += count
	n.total, n.load, n.bytes = n.total+count, n.load+load, n.bytes+bytes
	if n.pool != nil && n.pool.zones != nil {
		n.pool.zones[n.Zone].counts[c] += count
	}
}

func (p *pool) sortedBy(measure func(*node) float64) []*node {
	return slices.SortedStableFunc(slices.Values(p.nodes), func(a, b *node) int { return cmp.Compare(measure(a), measure(b)) })
}

// even has the fullest server give to the emptiest that will take anything, again and again. Each shift must narrow their gap.
func (p *pool) even(fill func(*node) float64, gives func(*node) bool, shift func(from, to *node) bool) {
	const maxRefusals = 16
	sources := slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return !gives(n) })
	byFill := func(a, b *node) int { return cmp.Compare(fill(a), fill(b)) }
	for len(sources) > 0 {
		from := slices.MaxFunc(sources, byFill)
		to := func(to *node) bool { return to != from && shift(from, to) }
		if !gives(from) || !to(slices.MinFunc(p.nodes, byFill)) && !slices.ContainsFunc(p.sortedBy(fill)[:min(len(p.nodes), maxRefusals)], to) {
			sources = slices.DeleteFunc(sources, func(n *node) bool { return n == from })
		}
	}
}
