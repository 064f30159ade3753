package state

import (
	"context"
	"slices"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
)

// Image returns the contents of a shard whose state is just what write returns for an empty one, and a store with its chunk.
func Image(ctx context.Context, term uint64, write func(*State) ([]Edit, error)) (shard.Contents, store.Store, error) {
	scratch := store.NewMemory()
	replica := NewReplica(scratch)
	journal, err := shard.Open(ctx, shard.Config{Store: scratch, Region: Region()}, term, replica)
	if err != nil {
		return shard.Contents{}, nil, err
	}
	defer journal.Close()
	ctx, resign := context.WithCancelCause(ctx)
	defer resign(nil)
	s := Lead(ctx, resign, term, replica, journal)
	edits, err := write(s)
	const editsAtOnce = 64
	for some := range slices.Chunk(edits, editsAtOnce) {
		if err == nil && s.Commit(some...) != nil {
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		return shard.Contents{}, nil, err
	}
	image, err := journal.Retire(ctx)
	return image.Contents, scratch, err
}
