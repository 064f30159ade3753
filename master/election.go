package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/rebuild"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

const (
	followEvery     = 500 * time.Millisecond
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
			if !errors.Is(err, errOwnState) {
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
	replica := state.NewReplica(m.store)
	config := shard.Config{Store: m.store, Region: state.Region(), CheckpointEntries: m.config.CheckpointEntries, Log: m.config.Logger}

	standingBy, elected := context.WithCancel(ctx)
	followed := make(chan *shard.Follower[struct{}], 1)
	go func() { followed <- m.follow(standingBy, pool, config, replica) }()
	lost, resign, err := m.coordinator.Campaign(ctx, m.config.Address)
	elected()
	follower := <-followed
	if err != nil {
		return err
	}
	defer resign()

	term, err := m.highestClaim(ctx, m.config.SessionTimeout)
	if err != nil {
		return fmt.Errorf("the store is out of reach: %w", err)
	}
	term++

	// The term is watched from the start: while this master takes it up, no other can be elected.
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	var watching sync.WaitGroup
	watched, stopWatching := context.WithCancel(ctx)
	defer watching.Wait()
	defer stopWatching()
	watching.Go(func() {
		if why := m.keepTerm(watched, term, lost); watched.Err() == nil {
			end(why)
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
		defer journal.Release(context.WithoutCancel(ctx))
		err = m.lead(ctx, term, replica, journal, pool, alone)
	}
	return cmp.Or(context.Cause(ctx), err)
}

// claim takes the master's shard at a term, and sees that it is not an older copy.
func (m *Master) claim(ctx context.Context, config shard.Config, term uint64, replica *state.Replica, follower *shard.Follower[struct{}]) (journal *shard.Shard[struct{}], err error) {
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

// follow replays the leading master's journal until ctx ends. It returns nil if it has no
// sound position to be promoted from.
func (m *Master) follow(ctx context.Context, pool *rpc.Pool, config shard.Config, replica *state.Replica) *shard.Follower[struct{}] {
	var follower *shard.Follower[struct{}]
	for wait.Sleep(ctx, followEvery) == nil {
		var status shard.Status
		var err error
		if follower == nil {
			follower, err = shard.Follow(ctx, config, replica)
		}
		if err == nil {
			status, err = follower.CatchUp(ctx)
		}
		if err != nil {
			follower = nil
			m.config.Logger.Debug("cannot follow the master's journal", "error", err)
		} else if view, _ := m.coordinator.View(); view.Master != "" {
			m.reportStandby(ctx, pool.Conn(view.Master), status)
		}
	}
	return follower
}

func (m *Master) reportStandby(ctx context.Context, leader grpc.ClientConnInterface, status shard.Status) {
	ctx, cancel := context.WithTimeout(ctx, followEvery)
	defer cancel()
	position := &wire.Follower{Server: m.config.Address, JournalId: status.JournalID, ImageId: status.ImageID}
	_, _ = wire.NewMembershipClient(leader).Standby(ctx, position) // Unheard, a standby only risks loading an image again.
}

// keepTerm returns when the term has to end. The coordinator may never say so to a master that
// is cut off from it, so the master also looks in the store for a higher claim.
func (m *Master) keepTerm(ctx context.Context, term uint64, lost <-chan struct{}) error {
	ticker := time.NewTicker(claimCheckEvery)
	defer ticker.Stop()
	for confirmed := time.Now(); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-lost:
			return errDeposed
		case <-ticker.C:
		}
		highest, err := m.highestClaim(ctx, claimCheckEvery)
		switch {
		case err == nil && highest > term:
			return errDeposed
		case err == nil:
			confirmed = time.Now()
		case time.Since(confirmed) > m.config.SessionTimeout:
			return fmt.Errorf("the store is out of reach: %w", err)
		}
	}
}

func (m *Master) highestClaim(ctx context.Context, patience time.Duration) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return shard.HighestClaim(ctx, m.store, state.Region())
}
