// Package autopilot carries out what package planner decides: the splits, merges and moves that the
// master makes unasked, and that a user can pause. It also balances, drains and pins on request.
package autopilot

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/master/internal/planner"
)

// restartGrace is how long after a server has shut down nothing is evened out. In a rolling restart the next is about to follow.
const restartGrace = 20 * time.Second

// An Autopilot plans and makes rounds of changes.
type Autopilot struct {
	*Balancer
	splitter *Splitter
	merger   *Merger
	pause    *Pause
	inFlux   func() bool
}

// New returns an autopilot that only keeps the rules while inFlux says that the counts it would go by are moving.
func New(balancer *Balancer, splitter *Splitter, merger *Merger, pause *Pause, inFlux func() bool) *Autopilot {
	return &Autopilot{Balancer: balancer, splitter: splitter, merger: merger, pause: pause, inFlux: inFlux}
}

// Round makes one. Drains and pins were asked for, so they are kept during a pause or a hold too.
func (a *Autopilot) Round(context.Context) {
	held := a.pause.holds.anyHeld()
	still := a.inFlux() || a.pause.paused() || time.Since(a.roster.LastHandOver()) < restartGrace
	if (still || held) && a.hasRules() {
		a.pause.run("move", func(ctx context.Context) error { return a.keepRules(ctx) })
	}
	if still {
		return
	}
	a.pause.unlessPaused("balance", func(ctx context.Context) error {
		_, err := a.round(ctx, planner.Options{}, a.pause.unlessHeld)
		return err
	})
	a.pause.unlessPaused("merge", a.merger.round)
}

// Plan returns what a balance would do now, and what is due to be split or merged. It changes nothing.
func (a *Autopilot) Plan(ctx context.Context) ([]planner.Step, error) {
	var steps []planner.Step
	for _, due := range a.splitter.due() {
		steps = append(steps, due.step)
	}
	for _, group := range a.groups() {
		g, err := a.survey(ctx, group)
		if err != nil {
			return nil, err
		}
		planned, _ := g.Plan(nil, planner.Options{Eager: true})
		steps = append(steps, planned...)
	}
	merges, err := a.merger.plan(ctx)
	return append(steps, merges...), err
}
