// Package autopilot carries out what package policy decides: the splits, merges and moves that the
// master makes unasked, and that a user can pause. It also balances and drains on request.
package autopilot

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/policy"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
)

// An Autopilot splits, merges and moves regions unasked. Its rounds of each kind must come one at a time.
type Autopilot struct {
	limits     policy.Thresholds
	workers    *job.Workers
	pause      *Pause
	state      *state.State
	roster     *servers.Roster
	tables     *systable.Tables
	procedures *reshape.Procedures
	balancer   *Balancer
	inFlux     func() bool

	splits    *semaphore.Weighted
	splitting sync.Map             // by epoch
	hotSince  map[uint64]time.Time // by epoch
	// mergeCursor is the automatic boundary that the next round starts from.
	mergeCursor string

	mu sync.Mutex
	// busy holds, by hash, when each region was last seen too busy to merge.
	busy map[string]time.Time
}

// New returns an autopilot that does not balance or merge while inFlux says that the counts it would go by are moving.
func New(limits policy.Thresholds, workers *job.Workers, pause *Pause, st *state.State, roster *servers.Roster, tables *systable.Tables,
	procedures *reshape.Procedures, balancer *Balancer, inFlux func() bool,
) *Autopilot {
	return &Autopilot{
		limits: limits, workers: workers, pause: pause, state: st, roster: roster, tables: tables, procedures: procedures, balancer: balancer, inFlux: inFlux,
		splits: semaphore.NewWeighted(maxSplits), busy: map[string]time.Time{},
	}
}

// BalanceAndMerge makes one round of each.
func (a *Autopilot) BalanceAndMerge(context.Context) {
	if a.inFlux() {
		return
	}
	a.pause.unlessPaused("balance", func(ctx context.Context) error {
		_, err := a.balancer.round(ctx, false, a.pause.paused)
		return err
	})
	a.pause.unlessPaused("merge", a.mergeQuiet)
}
