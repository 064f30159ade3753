package member

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/route/keysample"
)

const (
	tickEvery = 500 * time.Millisecond
	// smoothing is the time in which an old rate fades to 1/e.
	smoothing = 2 * time.Second
	// Work is what regions are placed by, so it is steadier.
	workSmoothing = 4 * time.Second
	// A region whose rate has faded below idleRate requests a second is no longer looked at.
	idleRate = 0.05
	// maxRanked is how many regions a report names for each of rate, bytes and rows.
	maxRanked = 8
	// maxMeasured bounds the regions that one tick measures. The others wait their turn.
	maxMeasured = 512
	// countedPerTick is about how many of a busy region's calls are counted. The rest write nothing to it.
	countedPerTick = 48
)

// A meter turns the counts of calls into rates. Its work grows with the active regions, not with
// all of them: the first call to an idle region pushes it on a list, and it is dropped once it has
// been idle for a while. The zero value is ready.
type meter struct {
	woken    atomic.Pointer[owned]      // a stack, linked by owned.next
	samplers atomic.Pointer[[]*sampler] // of the busiest regions

	mu               sync.Mutex
	usages           map[*owned]*usage
	active           []*usage // the same, in the order of their allocation, which is the quickest to go through
	stale            []*usage // used since they were last measured, longest first
	busiest          []*usage
	heirs            []*owned // opened since the last tick, with a load that they had elsewhere
	total, totalWork float64
}

// A usage is what is known of an active region.
type usage struct {
	region  *owned
	counted float64 // requests a second
	cost    float64 // the Handler's own figure, if it gives one
	// work is smoothed from zero, and unseen is how much of the smoothing lies before the region came here.
	// charged is the work, beyond its calls, that the next tick has to take in.
	work, unseen, charged float64
	stale                 bool
	// unfinished says that a call was running at the last tick, and may have changed the size since.
	unfinished bool
}

func (u *usage) rate() float64 { return cmp.Or(u.cost, u.counted) }

func (u *usage) load() float64 { return cmp.Or(u.cost, u.work/(1-u.unseen)) }

// inherit activates a region that was split, merged or moved. Its load is known from its first tick, and does not rise from zero.
func (m *meter) inherit(o *owned) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.activate(o)
	m.heirs = append(m.heirs, o)
}

// count notes a call that has been admitted.
func (m *meter) count(o *owned, serial uint32, key string) {
	// Steps of the golden ratio spread evenly, and fall in with no cycle in the keys, as every n-th would.
	const golden = 0x9E3779B9
	oneIn := max(o.oneIn.Load(), 1)
	if uint64(serial*golden)*uint64(oneIn) > math.MaxUint32 {
		return
	}
	if o.calls.Add(oneIn); o.oneIn.Load() == 0 {
		m.activate(o)
	} else if s := m.samplerOf(o); s != nil {
		s.offer(key)
	}
}

func (m *meter) samplerOf(o *owned) *sampler {
	if samplers := m.samplers.Load(); samplers != nil {
		for _, s := range *samplers {
			if s.region == o {
				return s
			}
		}
	}
	return nil
}

func (m *meter) activate(o *owned) {
	if !o.oneIn.CompareAndSwap(0, 1) {
		return
	}
	for {
		if o.next = m.woken.Load(); m.woken.CompareAndSwap(o.next, o) {
			return
		}
	}
}

func (m *meter) rate(o *owned) (rate, load float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if u := m.usages[o]; u != nil {
		return u.rate(), u.load()
	}
	return 0, 0
}

// tick updates the rates, and returns the regions that are due to be measured.
func (m *meter) tick(elapsed time.Duration, slotted iter.Seq[*owned]) (due []*owned) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.usages == nil {
		m.usages = map[*owned]*usage{}
	}
	for o := m.woken.Swap(nil); o != nil; o.next, o = nil, o.next {
		u := &usage{region: o, unfinished: true}
		m.usages[o], m.active = u, append(m.active, u)
	}
	for _, o := range m.heirs {
		if u := m.usages[o]; u != nil && u.work == 0 {
			u.unseen = 1
		}
	}
	m.heirs = nil
	weight, workWeight := 1-math.Exp(-elapsed.Seconds()/smoothing.Seconds()), 1-math.Exp(-elapsed.Seconds()/workSmoothing.Seconds())
	busiest := ranking[*usage]{score: func(u *usage) float64 { return max(u.rate(), u.load()) }}
	m.total, m.totalWork = 0, 0
	m.active = slices.DeleteFunc(m.active, func(u *usage) bool { return !m.update(u, elapsed, weight, workWeight) })
	for _, u := range m.active {
		busiest.offer(u)
		m.total, m.totalWork = m.total+u.rate(), m.totalWork+u.load()
	}
	m.sample(busiest.best)
	for o := range slotted { // Only now, or a call that has been counted might be missed.
		if u := m.usages[o]; u != nil {
			u.unfinished = true
		}
	}

	for _, u := range m.stale[:min(len(m.stale), maxMeasured)] {
		u.stale, due = false, append(due, u.region)
	}
	m.stale = m.stale[len(due):]
	return due
}

// update takes in a region's new calls, and reports whether it is still active.
func (m *meter) update(u *usage, elapsed time.Duration, weight, workWeight float64) bool {
	o := u.region
	if o.closing() {
		delete(m.usages, o)
		return false
	}
	calls := o.calls.Swap(0)
	uncounted := o.oneIn.Load() > 1
	if uncounted || calls > countedPerTick {
		o.oneIn.Store(max(calls/countedPerTick, 1))
	}
	u.counted += weight * (float64(calls)/elapsed.Seconds() - u.counted)
	u.work += workWeight * ((float64(calls)+u.charged)/elapsed.Seconds() - u.work)
	u.unseen, u.charged = u.unseen*(1-workWeight), 0
	if !u.stale && (calls > 0 || uncounted || u.unfinished || u.cost > 0) {
		u.stale, m.stale = true, append(m.stale, u)
	}
	u.unfinished = o.hasOverflow()
	if u.stale || u.counted >= idleRate {
		return true
	}
	delete(m.usages, o)
	if o.oneIn.Store(0); o.calls.Load() > 0 { // A call came in, and may have found the region still active.
		m.activate(o)
	}
	return false
}

// sample moves the samplers to the regions that are now the busiest.
func (m *meter) sample(busiest []*usage) {
	samplers := make([]*sampler, len(busiest))
	for i, u := range busiest {
		if samplers[i] = m.samplerOf(u.region); samplers[i] == nil {
			samplers[i] = newSampler(u.region)
		}
		samplers[i].collect()
	}
	m.busiest = busiest
	m.samplers.Store(&samplers)
}

// setCost records the Handler's figures for a region's load.
func (m *meter) setCost(o *owned, cost, charged float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if u := m.usages[o]; u != nil {
		u.cost, u.charged = usable(cost), u.charged+charged
	}
}

// usable returns cost if it is a finite number above zero, and else 0.
func usable(cost float64) float64 {
	if cost > 0 && !math.IsInf(cost, 0) {
		return cost
	}
	return 0
}

// summary returns the server's rate and work, and its busiest regions.
func (m *meter) summary() (total, work float64, busiest []*owned) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, u := range m.busiest {
		busiest = append(busiest, u.region)
	}
	return m.total, m.totalWork, busiest
}

// splitKey returns a key that halves a region's requests, or "".
func (m *meter) splitKey(o *owned) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.samplerOf(o); s != nil {
		return keysample.Halve(s.keys)
	}
	return ""
}

// A ranking keeps the few items with the highest scores above zero, highest first.
type ranking[T any] struct {
	score func(T) float64
	best  []T
}

func (r *ranking[T]) offer(item T) {
	score, at := r.score(item), len(r.best)
	for at > 0 && r.score(r.best[at-1]) < score {
		at--
	}
	if score > 0 && at < maxRanked {
		r.best = slices.Insert(r.best[:min(len(r.best), maxRanked-1)], at, item)
	}
}
