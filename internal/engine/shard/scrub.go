package shard

// An owner serves from its own copy of the state, and so would never notice a file that rots in the store. It
// therefore reads its files back: each chunk once before what could stand in for it is trimmed, and all of them
// in a scrub. What is damaged is mended by an image that is written from the owner's copy alone.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// readBack returns the first damage to a chunk of the base for which the older image and the journal can still
// stand in. A checkpoint is about to trim those. It needs the imaging lock.
func (s *Shard[R]) readBack(ctx context.Context, older base) error {
	r := &s.replica
	if r.passed > r.base.id { // The base was a fallback, whose chunks the state may have taken from a cache.
		older = base{}
	} else if r.base.id == 0 { // Nothing in this shard is older.
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(r.base.chunks)) {
		if older.names(name) {
			continue
		}
		if _, err := ReadChunk(ctx, r.store, r.base.chunks[name]); err != nil {
			return err
		}
	}
	return nil
}

// ReadBack returns the damage that the next checkpoint would find. A retirement has no time to look for it.
func (s *Shard[R]) ReadBack(ctx context.Context) error {
	ctx, done, err := s.exclusively(ctx, false)
	if err != nil {
		return err
	}
	defer done()
	older, err := s.olderBase(ctx)
	if err != nil {
		return err
	}
	return s.readBack(ctx, older)
}

// Scrub reads all that a recovery would, and returns the first damage. It holds up neither writes nor checkpoints.
// Before it reads a chunk it calls pace, which may wait.
func (s *Shard[R]) Scrub(ctx context.Context, pace func(ctx context.Context, bytes int64) error) error {
	h, acknowledged := s.replica.shardDir, s.Status().JournalID
	stored, err := verify(ctx, h.store, h.region, false)
	if err != nil {
		return err
	}
	if stored.at.id < acknowledged {
		return h.damaged("journal.*", fmt.Errorf("is damaged: it ends at entry %d, and %d was acknowledged", stored.at.id, acknowledged))
	}
	for _, name := range slices.Sorted(maps.Keys(stored.base.chunks)) {
		c := stored.base.chunks[name]
		if err := pace(ctx, c.Bytes); err != nil {
			return withKind(err)
		}
		_, err := ReadChunk(ctx, h.store, c)
		if errors.Is(err, region.ErrDamaged) && !s.restsOn(name) { // A checkpoint has trimmed it meanwhile.
			continue
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Shard[R]) restsOn(chunk string) bool {
	s.writing <- struct{}{} // Close hurries whoever holds it.
	defer s.writing.release()
	return s.replica.base.names(chunk)
}

// writeAfresh has the next snapshot name no chunk that is in the store now.
func (r *replica[R]) writeAfresh() {
	if state, ok := r.state.(Incremental); ok {
		state.WriteAfresh()
	}
}
