package master

import (
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	watchEvery = 100 * time.Millisecond
	// A server that has not called for quietAfter has its port tried; after silentAfter it is given nothing new.
	quietAfter   = pollWait + watchEvery
	silentAfter  = 3 * pollWait
	probeTimeout = time.Second
)

// leaseWait is how long a lease may outlast its server's death notice: a quarter of the session
// timeout, and a tenth more for clocks that run at different rates.
func leaseWait(session time.Duration) time.Duration {
	lease := session / 4
	return lease + lease/10
}

// recallServers fills the roster from the journal. Those that were dead are waited out again.
func (r *reign) recallServers(alone bool) error {
	for _, record := range records[wire.ServerRecord](r.state, keyServer, "") {
		s := newServer(record)
		earlier, err := r.roster.named(s.name)
		r.roster.add(s)
		if err == nil { // Keys sort as start codes do, since those have the same number of digits.
			r.declareDead(earlier.server, "it has started again", true)
		}
		if alone && s.group == "" {
			r.declareDead(s, "the cluster has restarted", false)
		} else if record.GetDead() {
			r.declareDead(s, "an earlier master declared it dead", true)
		}
	}
	return r.ctx.Err()
}

// declareDead ends an incarnation. A mistake costs a failover, never safety: the notice in the
// store stops the server from renewing its lease, and its regions stay put until that has run out.
func (r *reign) declareDead(s *server, why string, mayHoldLease bool) {
	already := false
	r.roster.update(s, func(*vitals) {
		already = s.dead()
		s.die()
	})
	if already {
		return
	}
	r.log.Info("server is dead", "server", region.Escape(s.name), "start_code", s.startCode, "reason", why)
	r.spawn(func() {
		if r.saveServer(s) != nil || persist(r.ctx, func() error { return shard.DeclareDead(r.ctx, r.store, s.startCode) }) != nil {
			return
		}
		if mayHoldLease && wait.Sleep(r.ctx, leaseWait(s.session)) != nil {
			return
		}
		close(s.gone)
		r.roster.changed.Notify()
	})
}

// watchServers declares servers dead, as [verdict] and their ports say.
func (r *reign) watchServers() {
	for last := time.Now(); wait.For(r.ctx, r.roster.changed.Next(), watchEvery) == nil; last = time.Now() {
		view, _ := r.coordinator.View()
		busy := r.jobs.busy()
		wasPaused := time.Since(last) > silentAfter
		for _, s := range r.roster.live() {
			if wasPaused { // The silence was this master's own.
				r.roster.update(s.server, func(v *vitals) { v.heard = time.Now() })
				continue
			}
			silence := time.Since(s.heard)
			if why := verdict(s, silence, view, busy); why != "" {
				r.declareDead(s.server, why, true)
			} else if s.group == "" && !s.probing && (s.hungUp || !s.polled || silence > quietAfter) {
				r.roster.update(s.server, func(v *vitals) { v.probing = true })
				r.spawn(func() { r.probe(s.server) })
			}
		}
	}
}

// verdict returns why a server should be taken for dead, if it should. A built-in server that has
// lost only ZooKeeper, or only a master with nothing to tell it, goes on serving.
func verdict(s sighting, silence time.Duration, view coord.View, busy bool) string {
	registered := slices.ContainsFunc(view.Members, func(m coord.Member) bool { return m.Server == s.name })
	switch {
	case s.lapsed > s.session:
		return "it cannot renew its lease"
	case s.group != "" && silence > s.session:
		return "its heartbeats have stopped"
	case s.group == "" && silence > silentAfter && view.Connected && !registered:
		return "its session has ended"
	case s.group == "" && silence > 2*s.session && !s.mailbox.empty():
		return "it does not take commands"
	case s.group == "" && silence > 2*s.session && s.unanswered.After(s.heard):
		return "it does not answer the master's calls"
	case s.group == "" && silence > 2*s.session && busy && mayHoldSystemRegion(s):
		// Jobs look up routes and read the catalog as any client does, which notes no unanswered call.
		return "changes wait for the system tables that it may hold"
	}
	return ""
}

func mayHoldSystemRegion(s sighting) bool {
	return !s.polled || s.regions[region.RootTable]+s.regions[region.MetaTable]+s.regions[region.CatalogTable] > 0
}

// busy reports whether any job is running.
func (js *jobs) busy() bool {
	js.mu.Lock()
	defer js.mu.Unlock()
	return len(js.running) > 0
}

func (r *reign) probe(s *server) {
	defer r.roster.update(s, func(v *vitals) { v.probing = false })
	ctx, cancel := context.WithTimeout(r.ctx, probeTimeout)
	defer cancel()
	if r.pool.Refuses(ctx, s.name) {
		r.declareDead(s, "its port refuses connections", true)
	}
}
