package state

// Nothing in the master's shard could show that it has been put back from an older copy, or deleted whole.
// A master that led from such a state would give out epochs again. So how far its journal has come is
// also kept outside the shard, as the name of an empty file.

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const witnessDir = "master"

// Witnessed returns the highest journal id that a master has recorded outside its shard, or 0.
func Witnessed(ctx context.Context, s store.Store) (highest uint64, err error) {
	names, err := s.List(ctx, witnessDir)
	for _, name := range names {
		if id, err := strconv.ParseUint(name, 10, 64); err == nil {
			highest = max(highest, id)
		}
	}
	return highest, err
}

// CheckWitness refuses a journal that ends before an entry which is known to have been committed.
func CheckWitness(s store.Store, journalID, witnessed uint64) error {
	if journalID >= witnessed {
		return nil
	}
	return region.Errorf(region.ErrDamaged, "%s/shards/%s is missing or is an older copy: its journal ends at entry %d, and had reached %d",
		region.Escape(s.String()), Region().UID, journalID, witnessed)
}

// KeepWitness records the journal's end after each commit, until ctx ends. Nobody waits for it.
func (s *State) KeepWitness(ctx context.Context, files store.Store) {
	var older []string
	if names, err := files.List(ctx, witnessDir); err == nil { // Otherwise the next term deletes them.
		for _, name := range names {
			older = append(older, witnessDir+"/"+name)
		}
	}
	create := files.Create
	if appender, ok := files.(store.Appender); ok {
		create = appender.CreateUnsynced
	}
	for ctx.Err() == nil {
		committed, id := s.committed.Next(), s.journal.Status().JournalID
		name := fmt.Sprint(witnessDir, "/", id)
		if err := create(ctx, name, nil); store.UnlessExists(err) != nil {
			_ = wait.Sleep(ctx, time.Second) // The loop's condition sees the same error.
			continue
		}
		// A later master's is higher than any of this one's, and has to stay.
		older = slices.DeleteFunc(older, func(other string) bool {
			its, err := strconv.ParseUint(path.Base(other), 10, 64)
			return err != nil || its >= id
		})
		_ = files.Delete(ctx, older...) // At worst they stay until the next term.
		older = []string{name}
		select {
		case <-committed:
		case <-ctx.Done():
		}
	}
}
