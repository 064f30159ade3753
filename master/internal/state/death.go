package state

import (
	"context"

	"github.com/rootmeta/rootmeta/region"
)

// NoteDeath journals that a server, which is no longer given regions, may never confirm its closes.
func (s *State) NoteDeath() error {
	if err := s.noting.Acquire(s.ctx, 1); err != nil { // So that a later note is journalled later.
		return err
	}
	defer s.noting.Release(1)
	return s.Commit(s.LastDeath.Put("", s.Counters.Drawn()))
}

// NoteMigration journals that the state is of the current format.
func (s *State) NoteMigration(ctx context.Context) error {
	if !s.LastDeath.Has("") { // Format 1 kept no note of deaths, so one is taken to have been just now.
		if err := s.NoteDeath(); err != nil {
			return err
		}
	}
	if err := s.journal.Rewrite(ctx); err != nil {
		return err
	}
	return s.Commit(s.Migrated.Set(true))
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
