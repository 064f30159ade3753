package master

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// The rows of a migration wait in the store, so that any master can finish it without its caller:
//
//	staging/<id>/<index>   a RowBatch, then its CRC-32 (IEEE) in four bytes, big-endian
//
// They count only while the master's state has the id. That is journalled away before a file is
// deleted, so a deposed master never deletes what its successor is copying.

const (
	stagingDir = "staging"

	mostStagedBatches = 1 << 16
	mostStagedRows    = 50_000 // in a batch
	mostStagedBytes   = 4 << 20

	// A staging that no call has used for stagingLife is deleted.
	stagingLife       = 5 * time.Minute
	stagingSweepEvery = time.Minute
)

func stagedName(id string, index uint32) string {
	return fmt.Sprintf("%s/%s/%d", stagingDir, id, index)
}

// stagingLock keeps a staging from being swept. No table's name has a slash.
func stagingLock(id string) *lock { return rangeLock(stagingDir+"/"+id, region.Range{}) }

func errStagingGone() error {
	return region.Errorf(region.ErrConflict, "the master no longer has the entries that this command sent; run it again")
}

func checkStagedSize(req *wire.StageEntriesRequest) error {
	if req.GetIndex() >= mostStagedBatches || len(req.GetBatch().GetRows()) > mostStagedRows || proto.Size(req.GetBatch()) > mostStagedBytes {
		return region.Errorf(region.ErrInvalid, "too many entries; the limit is %d batches, each of %d entries and %d bytes", mostStagedBatches, mostStagedRows, mostStagedBytes)
	}
	return nil
}

// checkStaged refuses whatever a region would, since a migration that has begun cannot fail.
func checkStaged(req *wire.StageEntriesRequest) error {
	if err := checkStagedSize(req); err != nil {
		return err
	}
	last := ""
	for _, row := range req.GetBatch().GetRows() {
		key, bytes, name := string(row.GetKey()), len(row.GetKey()), ""
		for _, c := range row.GetColumns() {
			if c.GetName() <= name || len(c.GetName()) > rowstore.MaxColumnNameBytes || len(row.GetColumns()) > rowstore.MaxColumns {
				return region.Errorf(region.ErrInvalid, "entry %.64q may have %d columns, in order, with names of 1 to %d bytes", key, rowstore.MaxColumns, rowstore.MaxColumnNameBytes)
			}
			bytes, name = bytes+len(c.GetName())+len(c.GetValue()), c.GetName()
		}
		switch err := region.CheckKey("", key); {
		case err != nil:
			return err
		case key <= last:
			return region.Errorf(region.ErrInvalid, "the key %.64q is empty or out of order", key)
		case bytes > region.MaxRowBytes:
			return region.Errorf(region.ErrInvalid, "entry %.64q is too large; the limit of a row is %d bytes (1 MiB)", key, region.MaxRowBytes)
		}
		last = key
	}
	return nil
}

func (r *reign) stage(ctx context.Context, id string, index uint32, batch *wire.RowBatch) error {
	release, err := r.locks.acquire(ctx, stagingLock(id))
	if err != nil {
		return err
	}
	defer release()
	if index > 0 && !r.state.has(keyStaged+id) {
		return errStagingGone()
	}
	data, err := proto.Marshal(batch)
	if err == nil {
		err = r.commit(r.heard(&edit{}, keyStaged+id))
	}
	if err != nil {
		return err
	}
	err = r.store.Create(ctx, stagedName(id, index), binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return region.Errorf(region.ErrUnavailable, "staging entries: %v", err)
	}
	return nil
}

// staged returns the rows of one batch.
func (r *reign) staged(ctx context.Context, id string, index uint32) ([]*wire.Row, error) {
	name := stagedName(id, index)
	data, err := r.store.Get(ctx, name)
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

// countStaged reads a whole staging, and returns how many rows it has.
func (r *reign) countStaged(ctx context.Context, id string, batches uint32) (count uint64, err error) {
	if !r.state.has(keyStaged + id) {
		return 0, errStagingGone()
	}
	last := ""
	for index := range batches {
		rows, err := r.staged(ctx, id, index)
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

// discardStaged deletes the files of a staging that the state no longer has. What it leaves is swept.
func (r *reign) discardStaged(ctx context.Context, id string) {
	dir := stagingDir + "/" + id
	names, err := r.store.List(ctx, dir)
	for i := range names {
		names[i] = dir + "/" + names[i]
	}
	if err == nil {
		err = r.store.Delete(ctx, names...)
	}
	if err != nil && ctx.Err() == nil {
		r.log.Warn("cannot delete staged entries", "directory", dir, "error", err)
	}
}

// sweepStaging deletes what callers staged and never migrated.
func (r *reign) sweepStaging() {
	for wait.Sleep(r.ctx, stagingSweepEvery) == nil {
		ids := map[string]bool{}
		dirs, _ := r.store.List(r.ctx, stagingDir) // There is always the next round.
		for _, dir := range dirs {
			ids[strings.TrimSuffix(dir, "/")] = true
		}
		for key := range withPrefix(r.state.frozen(), keyStaged, "") {
			ids[strings.TrimPrefix(key, keyStaged)] = true
		}
		for id := range ids {
			if release, ok := r.locks.tryRange(stagingLock(id).table, region.Range{}); ok {
				if r.silence(keyStaged+id) >= stagingLife && r.commit(new(edit).delete(keyStaged+id)) == nil {
					r.discardStaged(r.ctx, id)
				}
				release()
			}
		}
	}
}
