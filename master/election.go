package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/master/internal/migration"
	"github.com/rootmeta/rootmeta/master/internal/rebuild"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

const (
	campaignPause   = 200 * time.Millisecond
	claimCheckEvery = time.Second
)

var (
	errDeposed  = errors.New("another master was elected")
	errOwnState = errors.New("the master's own state")
)

// Run stands by, leads when elected, and stands by again, until ctx ends. It fails only if the
// master's own shard, or the file that names the cluster, is damaged.
func (m *Master) Run(ctx context.Context) error {
	pool := rpc.NewPool(rpc.Credentials{TLS: m.config.TLS, Token: m.config.Token}, m.config.DialOptions...)
	defer pool.Close()
	for alone := m.config.Alone; ; alone = false {
		err := m.serveTerm(ctx, pool, alone)
		if errors.Is(err, region.ErrDamaged) {
			if !errors.Is(err, errOwnState) || errors.Is(err, store.ErrRewound) {
				return err
			}
			return fmt.Errorf("%w; start one master with --repair, which makes that again from the rest of the store", err)
		}
		if ctx.Err() == nil {
			m.config.Logger.Warn("standing by", "reason", err)
		}
		if wait.Sleep(ctx, campaignPause) != nil {
			return nil //nolint:nilerr // Being asked to stop is no failure.
		}
	}
}

// serveTerm waits to be elected, leads, and returns why the term ended.
func (m *Master) serveTerm(ctx context.Context, pool *rpc.Pool, alone bool) error {
	if err := migration.AwaitOlderNodes(ctx, m.store, m.coordinator, m.config.Logger); err != nil {
		return err
	}
	if err := m.awaitCluster(ctx); err != nil {
		return err
	}
	replica := state.NewReplica(m.store)
	config := shard.Config{Store: m.store, Region: state.Region(), CheckpointEntries: m.config.CheckpointEntries, Log: m.config.Logger}
	config.Writable = m.cluster.Emptied

	standingBy, elected := context.WithCancel(ctx)
	followed := make(chan *shard.Follower[struct{}], 1)
	go func() { followed <- m.follow(standingBy, pool, config, replica) }()
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { m.watchLeader(standingBy, pool) })
	lost, resign, err := m.coordinator.Campaign(ctx, m.config.Address)
	elected()
	follower := <-followed
	if err != nil {
		return err
	}
	defer resign()

	term, err := m.highestClaim(ctx)
	if err != nil {
		return fmt.Errorf("the store is out of reach: %w", err)
	}
	if err := m.checkCluster(ctx); err != nil {
		return err
	}
	term++

	// The term is watched from the start: while this master takes it up, no other can be elected.
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	var claimed atomic.Pointer[shard.Shard[struct{}]]
	watched, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	watching.Go(func() {
		if why := m.keepTerm(watched, term, &claimed); watched.Err() == nil {
			end(why)
		}
	})
	watching.Go(func() {
		select {
		case <-lost:
			end(errDeposed)
		case <-watched.Done():
		}
	})
	journal, err := m.claim(ctx, config, term, replica, follower)
	if errors.Is(err, region.ErrDamaged) {
		err = fmt.Errorf("%w: %w", errOwnState, err)
		if m.config.Repair {
			stopWatching()
			return m.repair(ctx, term, err)
		}
	}
	if err == nil {
		claimed.Store(journal)
		defer journal.Release(context.WithoutCancel(ctx))
		err = m.lead(ctx, term, replica, journal, pool, alone)
	}
	return cmp.Or(context.Cause(ctx), err)
}

// claim takes the master's shard at a term, and sees that it is not an older copy.
func (m *Master) claim(ctx context.Context, config shard.Config, term uint64, replica *state.Replica,
	follower *shard.Follower[struct{}]) (journal *shard.Shard[struct{}], err error) {
	if err := store.CheckRewound(ctx, m.store); err != nil {
		return nil, err
	}
	witnessed, err := state.Witnessed(ctx, m.store) // First, as the last master may go on until the claim.
	switch {
	case err != nil:
	case follower != nil:
		journal, err = follower.Promote(ctx, term)
	default:
		journal, err = shard.Open(ctx, config, term, replica)
	}
	if err != nil {
		return nil, err
	}
	if err := state.CheckWitness(m.store, journal.Status().JournalID, witnessed); err != nil {
		journal.Close()
		return nil, err
	}
	return journal, nil
}

// repair gives the master's shard a new state, for the next term to lead from. It returns why this one ends.
func (m *Master) repair(ctx context.Context, term uint64, damage error) error {
	m.config.Logger.Warn("repairing", "error", damage)
	view, _ := m.coordinator.View()
	evidence, err := rebuild.State(ctx, m.store, term, view.Root, m.config.SessionTimeout)
	if err != nil {
		return fmt.Errorf("cannot repair the master's own state: %w", err)
	}
	return fmt.Errorf("the master's own state has been made again, and its old files are in %s", evidence)
}

// keepTerm returns when the store says that the term has to end, or has said nothing for too long. The
// coordinator may never tell a master that is cut off from it.
func (m *Master) keepTerm(ctx context.Context, term uint64, claimed *atomic.Pointer[shard.Shard[struct{}]]) error {
	for confirmed := time.Now(); wait.Sleep(ctx, claimCheckEvery) == nil; {
		switch err := m.checkTerm(ctx, term, claimed.Load()); {
		case errors.Is(err, shard.ErrFenced):
			return errDeposed
		case err == nil:
			confirmed = time.Now()
		case time.Since(confirmed) > m.config.SessionTimeout:
			return fmt.Errorf("the store is out of reach: %w", err)
		}
	}
	return context.Cause(ctx)
}

// checkTerm lists the master's shard only until it has been claimed.
func (m *Master) checkTerm(ctx context.Context, term uint64, journal *shard.Shard[struct{}]) error {
	if journal != nil {
		ctx, cancel := context.WithTimeout(ctx, m.config.SessionTimeout)
		defer cancel()
		if m.emptied(ctx) {
			return nil
		}
		if journal.Stranded() {
			return errStranded
		}
		return journal.Held(ctx)
	}
	highest, err := m.highestClaim(ctx)
	if highest > term {
		return shard.ErrFenced
	}
	return err
}

func (m *Master) highestClaim(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, m.config.SessionTimeout)
	defer cancel()
	return shard.HighestClaim(ctx, m.store, state.Region())
}
