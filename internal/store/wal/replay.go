package wal

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// The file system joins the syncs that wait together.
	concurrentSyncs = 8
	lockEvery       = 10 * time.Millisecond
)

// extents are the writes of a log by file, with those that follow each other joined.
type extents map[string][]write

func (e extents) add(w write) {
	earlier := e[w.name]
	if n := len(earlier); n > 0 && earlier[n-1].offset+int64(len(earlier[n-1].data)) == w.offset {
		earlier[n-1].data = append(earlier[n-1].data, w.data...)
		return
	}
	w.data = slices.Clone(w.data)
	e[w.name] = append(earlier, w)
}

// rewrite makes the writes durable in their own files. It passes over a file that has been deleted.
func (e extents) rewrite(ctx context.Context, disk store.Disk) error {
	var syncs errgroup.Group
	syncs.SetLimit(concurrentSyncs)
	for _, name := range slices.Sorted(maps.Keys(e)) {
		syncs.Go(func() error {
			for _, w := range e[name] {
				if err := disk.WriteAt(ctx, name, w.offset, w.data, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
			return nil
		})
	}
	return syncs.Wait()
}

// replayAbandoned retires each log that nobody has locked.
//
// Openers take turns. Otherwise A could lock a log to replay it, and B take that for the lock of a living process, and
// read a journal whose last batches A has not yet put back.
func replayAbandoned(ctx context.Context, disk store.Disk) error {
	logs, err := disk.List(ctx, Dir)
	if err != nil || len(logs) == 0 {
		return err
	}
	unlock, err := disk.TryLock(Dir)
	for errors.Is(err, store.ErrLocked) && wait.Sleep(ctx, lockEvery) == nil {
		unlock, err = disk.TryLock(Dir)
	}
	if err != nil {
		return errors.Join(err, ctx.Err())
	}
	defer unlock()
	for _, name := range logs {
		if err := replay(ctx, disk, Dir+"/"+name); err != nil {
			return err
		}
	}
	return nil
}

func replay(ctx context.Context, disk store.Disk, name string) error {
	unlock, err := disk.TryLock(name)
	if errors.Is(err, store.ErrLocked) || errors.Is(err, fs.ErrNotExist) {
		return nil // Its process lives, so the power has not failed since it began; or it has been retired.
	} else if err != nil {
		return err
	}
	defer unlock()
	data, err := disk.Get(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	files := extents{}
	damagedAt := decode(data, saltOf(name), files.add)
	if err := files.rewrite(ctx, disk); err != nil {
		return err
	}
	if damagedAt >= 0 {
		return region.Errorf(region.ErrDamaged, "%s/%s is damaged at byte %d, and the rest of it has been replayed: if the machine has "+
			"lost power, writes of its last seconds may be lost; put the file back, or delete it to go on without them",
			region.Escape(disk.String()), region.Escape(name), damagedAt)
	}
	return disk.Delete(ctx, name)
}
