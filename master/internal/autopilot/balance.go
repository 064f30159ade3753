package autopilot

import (
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/planner"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// maxBalanceRounds bounds a requested balance in a cluster that keeps changing.
const maxBalanceRounds = 8

// A Balancer has the planner look at each group, and makes its steps.
type Balancer struct {
	state      *state.State
	locks      *keylock.Locks
	roster     *servers.Roster
	detector   *servers.Detector
	tables     *systable.Tables
	placer     *reshape.Placer
	procedures *reshape.Procedures

	memory map[string]planner.Memory // by group, under the lock of a round
}

// NewBalancer returns one that remembers nothing.
func NewBalancer(st *state.State, locks *keylock.Locks, roster *servers.Roster, detector *servers.Detector,
	tables *systable.Tables, placer *reshape.Placer, procedures *reshape.Procedures) *Balancer {
	return &Balancer{state: st, locks: locks, roster: roster, detector: detector, tables: tables, placer: placer, procedures: procedures}
}

// Balance evens the cluster out for a user, whether or not the autopilot is paused.
func (b *Balancer) Balance(ctx context.Context) error {
	for range maxBalanceRounds {
		if moved, err := b.round(ctx, planner.Options{Eager: true}, always); err != nil || moved == 0 {
			return err
		}
	}
	return nil
}

func (b *Balancer) groups() (groups []string) {
	for _, s := range b.roster.Live() {
		groups = append(groups, s.Group)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// round makes one in each group, with the steps that are allowed.
func (b *Balancer) round(ctx context.Context, options planner.Options, allowed permit) (moved int, err error) {
	release, err := b.locks.Acquire(ctx, keylock.On(":balance"))
	if err != nil {
		return 0, err
	}
	defer release()
	last := b.memory
	b.memory = map[string]planner.Memory{}
	for _, group := range b.groups() {
		g, err := b.survey(ctx, group)
		if err != nil {
			return moved, err
		}
		var steps []planner.Step
		steps, b.memory[group] = g.Plan(last[group], options)
		n, err := b.execute(ctx, group, g, steps, allowed)
		if moved += n; err != nil {
			return moved, err
		}
	}
	return moved, nil
}

func (b *Balancer) hasRules() bool {
	for range b.state.Pins.Keys() {
		return true
	}
	return slices.ContainsFunc(b.roster.Live(), func(s servers.Snapshot) bool { return s.Draining && s.Load.Total > 0 })
}

// keepRules moves what a drain or a pin has no place for. It does not wait for a round, which may be long.
func (b *Balancer) keepRules(ctx context.Context) error {
	for _, group := range b.groups() {
		if err := b.keepRulesOf(ctx, group); err != nil {
			return err
		}
	}
	return nil
}

func (b *Balancer) keepRulesOf(ctx context.Context, group string) error {
	g, err := b.survey(ctx, group)
	if err == nil {
		steps, _ := g.Plan(nil, planner.Options{RulesOnly: true})
		_, err = b.execute(ctx, group, g, steps, always)
	}
	return err
}

// Explain says why a region is where it is.
func (b *Balancer) Explain(ctx context.Context, route region.Route) string {
	g, err := b.survey(ctx, route.Group)
	switch {
	case err != nil:
		return ""
	case b.state.Paused.IsSet():
		return "the balancer is paused; " + g.Explain(route)
	}
	return g.Explain(route)
}
