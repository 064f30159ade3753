package bulk

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

// Staging keeps the rows of a migration or a repair in the store, so that any master can finish that without its caller:
//
//	staging/<id>/<index>   a RowBatch, then its CRC-32 (IEEE) in four bytes, big-endian
//
// They count only while the master's state has the id. That is journalled away before a file is
// deleted, so a deposed master never deletes what its successor is copying.
type Staging struct {
	state *state.State
	store store.Store
	locks *keylock.Locks
	log   *slog.Logger
	// tidy says that the store was seen to have no staging, and that none has been discarded since.
	tidy atomic.Bool
}

// NewStaging returns the staging area of a store.
func NewStaging(st *state.State, s store.Store, locks *keylock.Locks, log *slog.Logger) *Staging {
	return &Staging{state: st, store: s, locks: locks, log: log}
}

const (
	stagingDir = "staging"

	maxStagedBatches = 1 << 16
	maxStagedRows    = 50_000 // in a batch
	maxStagedBytes   = 4 << 20

	// A staging that no call has used for stagingLife is deleted.
	stagingLife = 5 * time.Minute
)

func stagedName(id string, index uint32) string {
	return fmt.Sprintf("%s/%s/%d", stagingDir, id, index)
}

// StagingLock keeps a staging from being swept. No table's name has a slash.
func StagingLock(id string) *keylock.Lock { return keylock.On(stagingDir + "/" + id) }

// Check fails if a staging has been swept, or never began.
func (s *Staging) Check(id string) error {
	if s.state.Stagings.Has(id) {
		return nil
	}
	return region.Errorf(region.ErrConflict, "the master no longer has the entries that this command sent; run it again")
}

// Put stores one batch. It is safe to repeat.
func (s *Staging) Put(ctx context.Context, req *wire.StageEntriesRequest) error {
	id, index := req.GetStaging(), req.GetIndex()
	release, err := s.locks.Acquire(ctx, StagingLock(id))
	if err != nil {
		return err
	}
	defer release()
	if err := s.Check(id); index > 0 && err != nil {
		return err
	}
	data, err := proto.Marshal(req.GetBatch())
	if err == nil {
		err = s.state.Commit(s.state.Stagings.Heard(id))
	}
	if err != nil {
		return err
	}
	err = s.store.Create(ctx, stagedName(id, index), binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
	if store.UnlessExists(err) != nil {
		return region.Errorf(region.ErrUnavailable, "staging entries: %v", err)
	}
	return nil
}

// Get returns the rows of one batch.
func (s *Staging) Get(ctx context.Context, id string, index uint32) ([]*wire.Row, error) {
	name := stagedName(id, index)
	data, err := s.store.Get(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, region.Errorf(region.ErrDamaged, "%s is missing from the store", name)
	} else if err != nil {
		return nil, region.Errorf(region.ErrUnavailable, "reading staged entries: %v", err)
	}
	var batch wire.RowBatch
	end := len(data) - crc32.Size
	if end < 0 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) || proto.Unmarshal(data[:end], &batch) != nil {
		return nil, region.Errorf(region.ErrDamaged, "%s in the store is damaged", name)
	}
	return batch.GetRows(), nil
}

// count reads a whole staging, and returns how many rows it has.
func (s *Staging) count(ctx context.Context, id string, batches uint32) (count uint64, err error) {
	if err := s.Check(id); err != nil {
		return 0, err
	}
	last := ""
	for index := range batches {
		rows, err := s.Get(ctx, id, index)
		if err != nil {
			return 0, err
		}
		if len(rows) > 0 {
			if string(rows[0].GetKey()) <= last {
				return 0, region.Errorf(region.ErrInvalid, "the keys of batch %d do not follow those before it", index)
			}
			last = string(rows[len(rows)-1].GetKey())
		}
		count += uint64(len(rows))
	}
	return count, nil
}

// discard journals, together with edits, that a staging is over, and deletes its files. What it leaves is swept.
func (s *Staging) discard(ctx context.Context, id string, edits ...state.Edit) error {
	if err := s.state.Commit(append(edits, s.state.Stagings.Delete(id))...); err != nil {
		return err
	}
	s.tidy.Store(false)
	dir := stagingDir + "/" + id
	defer store.Prune(s.store, dir)
	names, err := s.store.List(ctx, dir)
	for i := range names {
		names[i] = dir + "/" + names[i]
	}
	if err == nil {
		err = s.store.Delete(ctx, names...)
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("cannot delete staged entries", "directory", dir, "error", err)
	}
	return nil
}

// Sweep deletes what callers staged and never migrated.
func (s *Staging) Sweep(ctx context.Context) {
	ids := slices.Collect(s.state.Stagings.Keys())
	if !s.tidy.Swap(true) {
		dirs, err := s.store.List(ctx, stagingDir)
		for _, dir := range dirs {
			ids = append(ids, strings.TrimSuffix(dir, "/"))
		}
		if err != nil || len(dirs) > 0 {
			s.tidy.Store(false)
		}
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if release, ok := s.locks.TryAcquire(StagingLock(id)); ok {
			if s.state.Stagings.Silence(id) >= stagingLife {
				_ = s.discard(ctx, id) // It fails only as the term ends.
			}
			release()
		}
	}
}
