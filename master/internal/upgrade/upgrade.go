// Package upgrade raises a running cluster's format, once no node is left that could not read it.
package upgrade

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/capability"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

const (
	askEvery = 20 * time.Millisecond
	// lingerFor bounds the wait for the sessions of older nodes that have been killed.
	lingerFor, lingerEvery = time.Minute, 250 * time.Millisecond
)

// An Upgrader raises the store's format first and the master's state second. Servers learn of it from the state.
type Upgrader struct {
	state       *state.State
	store       store.Store
	coordinator coord.Coordinator
	roster      *servers.Roster
	pool        *rpc.Pool
}

// New returns an upgrader.
func New(st *state.State, s store.Store, coordinator coord.Coordinator, roster *servers.Roster, pool *rpc.Pool) *Upgrader {
	return &Upgrader{state: st, store: s, coordinator: coordinator, roster: roster, pool: pool}
}

// Resume brings the state level with the store, which may be new, or have been raised by a standalone
// cluster or by a master that then died. A store that does not say is new.
func Resume(ctx context.Context, st *state.State, s store.Store) error {
	cluster, err := format.Read(ctx, s)
	if err != nil || cluster.Format == 1 || st.Raised() {
		return err
	}
	return st.Raise(ctx)
}

// Upgrade returns once every built-in server writes the new format.
func (u *Upgrader) Upgrade(ctx context.Context) error {
	j := job.Of(ctx)
	if !u.state.Raised() {
		if err := u.await(ctx, "to call", func(s servers.Snapshot) bool { return s.Polled }); err != nil {
			return err
		}
		if err := u.checkNodes(ctx); err != nil {
			return err
		}
		j.Update(func(status *wire.Job) { status.Changed = true })
		if err := job.RetryUntilDone(ctx, func() error { return format.Raise(ctx, u.store) }); err != nil {
			return err
		}
		if err := job.RetryUntilDone(ctx, func() error { return u.state.Raise(ctx) }); err != nil {
			return err
		}
	}
	j.Update(func(status *wire.Job) { status.Format = format.Current })
	return u.await(ctx, "to learn of the format", func(s servers.Snapshot) bool { return s.Format == format.Current })
}

// await returns once something holds of every live built-in server. A program in a group holds up nothing.
func (u *Upgrader) await(ctx context.Context, what string, holds func(servers.Snapshot) bool) error {
	defer job.WaitingFor(ctx, "")
	for {
		behind := u.roster.List(func(s servers.Snapshot) bool { return s.Group == "" && !s.Gone() && (s.Dead() || !holds(s)) })
		if len(behind) == 0 {
			return nil
		}
		job.WaitingFor(ctx, behind[0].Name+" "+what)
		if err := wait.Sleep(ctx, askEvery); err != nil {
			return err
		}
	}
}

// checkNodes refuses if an older node runs. One whose port is closed may only have a session left, so that is waited out.
func (u *Upgrader) checkNodes(ctx context.Context) error {
	defer job.WaitingFor(ctx, "")
	mayRun := func(address string) bool {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return !u.pool.Refuses(ctx, address)
	}
	for began := time.Now(); ; {
		older, err := u.older()
		if len(older) == 0 {
			return err
		}
		if time.Since(began) > lingerFor || slices.ContainsFunc(older, mayRun) {
			return region.Errorf(region.ErrConflict, "nothing was changed, since an older rootmeta runs at %s; one that has been killed counts until its session ends",
				wording.Printable(region.Escape(strings.Join(older, ", "))))
		}
		job.WaitingFor(ctx, "the session of "+region.Escape(older[0])+" to end")
		if err := wait.Sleep(ctx, lingerEvery); err != nil {
			return err
		}
	}
}

// older returns the addresses of the nodes that cannot read the new format.
func (u *Upgrader) older() ([]string, error) {
	view, _ := u.coordinator.View()
	if !view.Connected {
		return nil, region.Errorf(region.ErrUnavailable, "the master cannot see in ZooKeeper which nodes run")
	}
	var older []string
	for _, m := range view.Members {
		if m.Format < format.Current {
			older = append(older, m.Server)
		}
	}
	for _, s := range u.roster.Live() {
		if s.Group == "" && s.Polled && !s.Can(capability.Format2) {
			older = append(older, s.Name)
		}
	}
	slices.Sort(older)
	return slices.Compact(older), nil
}
