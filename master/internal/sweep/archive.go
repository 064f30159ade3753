package sweep

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

// A shard stays for as long as a successor has a chunk of it, which for rows that are never rewritten is for good. So
// once the state lists more than maxInState, those that have had a few turns go to the archive. From there one is
// recalled, for some more turns, when a server lets go of a chunk of it; and since such a hint may be lost, all are in rotation.
const (
	maxInState     = 64
	archiveAfter   = 8 * Every // between its turns
	archivedAtOnce = 256
	maxRecalled    = 1024
	rotateEvery    = 8 * Every
	rotatedAtOnce  = 64
	archiveTimeout = 5 * time.Second
)

// archive moves shards there from the state.
func (s *Sweeper) archive(ctx context.Context) {
	if len(s.schedule)-len(s.recalled) <= maxInState {
		return
	}
	var shards []region.Route
	var moved []state.Edit
	for key, turn := range s.schedule {
		if turn.wait < archiveAfter || len(shards) == archivedAtOnce {
			continue
		}
		if stored, found := s.state.Retired.Get(key); found && !region.IsSystem(stored.GetTable()) {
			shards, moved = append(shards, rpc.Route(stored)), append(moved, s.state.Retired.Delete(key))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, archiveTimeout)
	defer cancel()
	if len(shards) > 0 && s.tables.Archive().Add(ctx, shards) == nil {
		_ = s.state.Commit(moved...) // It fails only as the term ends.
	}
}

// recall gives a turn to the shards of the hints, and to the next few in the rotation.
func (s *Sweeper) recall(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, archiveTimeout)
	defer cancel()
	mayRecall := func() bool { return len(s.recalled) < maxRecalled && ctx.Err() == nil }
	for range len(s.hints) {
		key := <-s.hints
		if _, listed := s.schedule[key]; !listed && mayRecall() {
			if r, found, _ := s.tables.Archive().Get(ctx, key); found { // Otherwise it has its turn in the rotation.
				s.recalled[key], s.schedule[key] = r, turn{}
			}
		}
		s.schedule.hurry(key)
	}
	pause := rotateEvery
	if s.rotation == "" { // It has come round.
		pause = maxWait
	}
	if mayRecall() && time.Since(s.rotated) >= pause && s.used.After(s.rotated) {
		s.rotated = time.Now()
		s.rotate(ctx)
	}
}

func (s *Sweeper) rotate(ctx context.Context) {
	var page []region.Route
	page, s.rotation, _ = s.tables.Archive().Page(ctx, s.rotation, rotatedAtOnce) // It is read again next time.
	for i, r := range page {
		if i == 0 || r.UID != page[i-1].UID { // A shard may have been archived while its table was dropped.
			if e, _, err := s.tables.Entry(ctx, r.Table); err == nil && e.UID != r.UID {
				_ = s.tables.Archive().Drop(ctx, r.UID) // It comes round again.
			}
		}
		if key := state.RegionKey(r); s.schedule[key] == (turn{}) {
			s.recalled[key], s.schedule[key] = r, turn{wait: restAfter}
		}
	}
}
