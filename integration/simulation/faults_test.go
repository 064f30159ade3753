package simulation

import (
	"math/rand/v2"
	"time"
)

// A fault is one blow to a world.
type fault struct {
	kind   string
	strike func()
}

// drawWeather leaves each kind of trouble out of most seeds. A seed with all of them spends its time
// waiting for timeouts, and reaches few states.
func drawWeather(random *rand.Rand) *weather {
	sometimes := func(most float64) float64 { return most * random.Float64() * float64(random.IntN(4)/3) }
	return &weather{
		drop: sometimes(0.02), repeat: sometimes(0.2), delay: sometimes(0.03), storeFault: sometimes(0.02),
		storeStall: sometimes(0.01), storeLatency: time.Duration(sometimes(float64(40 * time.Millisecond))),
	}
}

// drawFault picks a blow and its victim, who is the master more often than any other.
func (w *world) drawFault(random *rand.Rand, lasts time.Duration) (f fault, victim *process) {
	all := w.all()
	victim, other := all[random.IntN(len(all))], all[random.IntN(len(all))]
	if random.IntN(4) == 0 {
		victim = w.leader()
	} else if len(w.targets) > 0 && random.IntN(2) == 0 {
		victim = w.lookup(w.targets[random.IntN(len(w.targets))])
	}
	kill := fault{"kill", victim.kill}
	freeze := fault{"freeze", func() { w.freeze(victim, lasts) }}
	tear := w.dice("tear")
	faults := []fault{
		kill, kill, kill, freeze, freeze,
		{"kill with the master", func() { w.leader().kill(); victim.kill() }},
		{"lost session", func() { w.expire(victim) }},
		{"link cut one way", func() { w.cut(victim.address, other.address, lasts) }},
		{"cut from all peers", func() { w.cut(victim.address, everyone, lasts); w.cut(everyone, victim.address, lasts) }},
		{"cut from the store", func() { w.cut(victim.address, theStore, lasts) }},
		{"cut from writing to the store", func() { w.cut(victim.address, storeWrites, lasts) }},
		{"slow store", func() { w.cut(victim.address, storeAtSpeed, lasts) }},
		{"deaf to all peers", func() { w.cut(everyone, victim.address, lasts) }},
		{"loss of power", func() { w.losePower(tear) }},
	}
	if w.sharing && !w.objects { // Only then does a log matter.
		faults = append(faults,
			fault{"loss of power", func() { w.losePower(tear) }},
			fault{"loss of power and damage to logs", func() { w.losePower(tear); w.damageLogs(tear) }})
	}
	return faults[random.IntN(len(faults))], victim
}

func (w *world) losePower(tear *rand.Rand) {
	for _, p := range w.all() {
		p.kill()
	}
	w.disk.Tear(tear)
}

// injectFault strikes within a few steps of whatever the cluster does next, and returns what struck:
// nothing, if the cluster took too few. It returns soon after, so that the next may strike the recovery.
func (w *world) injectFault(random *rand.Rand) (kind string) {
	lasts := time.Duration(random.Int64N(int64(2 * w.session())))
	f, victim := w.drawFault(random, lasts)
	struck := w.atStep(random.IntN(60), func() {
		w.log.of(victim.address).Info("FAULT", "kind", f.kind, "lasts", lasts)
		f.strike()
	})
	select {
	case <-struck:
		kind = f.kind
	case <-time.After(w.session()):
	}
	w.onStep.Store(nil)
	time.Sleep(time.Duration(random.Float64() * random.Float64() * float64(w.session())))
	if random.IntN(4) > 0 {
		w.heal()
	}
	return kind
}

// healForGood waits out freezes and cuts, and restarts whatever is dead.
func (w *world) healForGood() {
	w.heal()
	var last time.Time
	for _, p := range w.all() {
		if at := p.thawAt.Load(); at != nil && at.After(last) {
			last = *at
		}
	}
	w.mu.Lock()
	for _, until := range w.cutUntil {
		if until.After(last) {
			last = until
		}
	}
	w.mu.Unlock()
	time.Sleep(time.Until(last))
	w.heal()
}
