package state

import (
	"context"

	"github.com/rootmeta/rootmeta/region"
)

// lastDeathKey is there just when the state is of format 2.
const lastDeathKey = "lastdeath"

// Format returns the format of the store, once the state has been raised to it.
func (s *State) Format() uint64 {
	if s.LastDeath.Has("") {
		return 2
	}
	return 1
}

// Raise brings the state to format 2, and writes an image that the first release refuses.
// Nothing is known of earlier deaths, so one is taken to have been just now.
func (s *State) Raise(ctx context.Context) error {
	if err := s.noteDeath(s.Format() == 1); err != nil {
		return err
	}
	return s.journal.Rewrite(ctx)
}

// Raised reports whether [State.Raise] has been seen through to its image, by this master or an earlier one.
func (s *State) Raised() bool { return s.replica.raised.Load() }

// NoteDeath journals that a server, which is no longer given regions, may never confirm its closes.
func (s *State) NoteDeath() error { return s.noteDeath(false) }

func (s *State) noteDeath(raising bool) error {
	if err := s.noting.Acquire(s.ctx, 1); err != nil { // So that a later note is journalled later.
		return err
	}
	defer s.noting.Release(1)
	if s.Format() == 1 && !raising {
		return nil
	}
	return s.Commit(s.LastDeath.Put("", s.Counters.Drawn()))
}

// ClosedByAll reports whether every server that was given a region, which is now closed, has confirmed that.
// It is so if the region was made after the last death.
func (s *State) ClosedByAll(r region.Region) bool {
	death, kept := s.LastDeath.Get("")
	if r.Table == region.MetaTable {
		return kept && r.ID > death.GetMetaId()
	}
	return kept && r.ID > death.GetClock()
}
