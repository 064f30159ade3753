// Package disk keeps the pages of cached chunks in a local Badger, which is only ever read by exact
// key. So runs of deleted keys slow nothing down. Nothing in it outlives the process.
package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/klauspost/compress/s2"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// pagesDir is the only thing in the cache directory that is ever wiped, so a mistyped
	// directory loses nothing.
	pagesDir = "rootmeta-pages"
	// Badger syncs each table that it writes, and a journal on the same disk waits behind that.
	memTableBytes = 2 << 20
	// flushTime is about how long Badger takes to write out its full memtables. It does not tell of that.
	flushTime = 50 * time.Millisecond
	// A long page is stored in parts, to keep it out of Badger's value log, which would need collecting.
	partBytes = 64 << 10
	// Pages are compressed. Those of an index, whose rows are much alike, shrink so far that packedPages
	// of them, some 700,000 routes, also stay in memory: reading one there takes a tenth of the time.
	packedPages    = 48 << 10
	maxPackedBytes = chunk.PageBytes * 2 / 5
	// Badger writes through mmap, so a full disk is a SIGBUS. This much must be free, besides
	// room for a compaction.
	minFreeBytes = 128 << 20
)

type disk struct {
	dir     string
	lock    *os.File
	packed  *lru.Cache[chunk.PageKey, []byte]
	lastPut atomic.Pointer[time.Time]
	statfs  func(string, *syscall.Statfs_t) error

	mu sync.RWMutex // held for reading by each call, as Badger must not be closed under one
	db *badger.DB
}

// Open returns an empty store of pages under a directory, and wipes what an earlier run left there.
func Open(parent string) (chunk.Pages, error) {
	d := &disk{dir: filepath.Join(parent, pagesDir), statfs: syscall.Statfs}
	d.packed, _ = lru.New[chunk.PageKey, []byte](packedPages) // It fails only for a size below one.
	if err := d.open(); err != nil {
		if d.lock != nil {
			_ = d.lock.Close() // Nothing was written to it.
		}
		return nil, fmt.Errorf("cache directory %s: %w", region.Escape(parent), err)
	}
	return d, nil
}

func (d *disk) open() (err error) {
	if err := os.MkdirAll(filepath.Dir(d.dir), 0o750); err != nil {
		return err
	}
	if d.lock, err = os.OpenFile(d.dir+".lock", os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return err
	}
	if err := syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return region.Errorf(region.ErrInvalid, "another server is using it; give each its own")
	} else if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(d.dir), os.Mkdir(d.dir, 0o700), d.checkRoom(minFreeBytes)); err != nil {
		return err
	}
	d.db, err = badger.Open(badger.DefaultOptions(d.dir).
		WithLogger(nil).WithMetricsEnabled(false).WithSyncWrites(false).WithDetectConflicts(false).
		WithMemTableSize(memTableBytes).WithNumMemtables(4).WithNumCompactors(2).
		WithBaseTableSize(memTableBytes).WithBaseLevelSize(128 * memTableBytes).
		WithCompression(options.None).WithBlockCacheSize(0).
		WithValueThreshold(2 * partBytes).WithValueLogFileSize(1 << 20))
	return err
}

func (d *disk) checkRoom(neededBytes uint64) error {
	var stat syscall.Statfs_t
	if err := d.statfs(d.dir, &stat); err != nil {
		return region.Errorf(region.ErrUnavailable, "check the free space of %s: %v", region.Escape(d.dir), err)
	}
	if free := stat.Bavail * uint64(stat.Bsize); free < neededBytes {
		return region.Errorf(region.ErrUnavailable, "the disk of %s has %d MiB free, and the cache needs %d MiB",
			region.Escape(d.dir), free>>20, neededBytes>>20)
	}
	return nil
}

func partKey(key chunk.PageKey, offset int) []byte {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, 16), key.Chunk)
	b = binary.BigEndian.AppendUint32(b, uint32(key.N))
	return binary.BigEndian.AppendUint32(b, uint32(offset))
}

func (d *disk) Put(id uint64, pages []chunk.Page) error {
	defer func() { d.lastPut.Store(new(time.Now())) }()
	var parts []*badger.Entry
	var plain, room []byte
	for n, p := range pages {
		for at := 0; at < len(p); at += partBytes {
			plain = append(plain[:0], p[at:min(at+partBytes, len(p))]...)
			room = s2.Encode(room[:cap(room)], plain)
			parts = append(parts, badger.NewEntry(partKey(chunk.PageKey{Chunk: id, N: n}, at), slices.Clone(room)))
		}
		d.keep(chunk.PageKey{Chunk: id, N: n}, len(p), parts[len(parts)-1].Value)
	}
	return d.update(len(parts), func(txn *badger.Txn, i int) error { return txn.SetEntry(parts[i]) })
}

// keep holds a page in memory too, if it has shrunk well. It never changes the bytes.
func (d *disk) keep(key chunk.PageKey, length int, packed []byte) {
	if length <= partBytes && len(packed) <= maxPackedBytes {
		d.packed.Add(key, packed)
	}
}

func (d *disk) Remove(id uint64, spans []chunk.Span) error {
	var keys [][]byte
	for n, span := range spans {
		d.packed.Remove(chunk.PageKey{Chunk: id, N: n})
		for at := 0; at < span.Length; at += partBytes {
			keys = append(keys, partKey(chunk.PageKey{Chunk: id, N: n}, at))
		}
	}
	if len(keys) == 0 || d.lacks(keys[0]) { // Its put was refused.
		return nil
	}
	slices.Reverse(keys) // The first is the last to go.
	return d.update(len(keys), func(txn *badger.Txn, i int) error { return txn.Delete(keys[i]) })
}

func (d *disk) lacks(key []byte) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return errors.Is(d.db.View(func(txn *badger.Txn) error {
		_, err := txn.Get(key)
		return err
	}), badger.ErrKeyNotFound)
}

// update takes n steps, in as many transactions as they need.
func (d *disk) update(n int, step func(txn *badger.Txn, i int) error) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	// Deletes need room too. A compaction may copy the whole base level before it frees any of it.
	needed := uint64(minFreeBytes)
	for _, level := range d.db.Levels() {
		if level.IsBaseLevel {
			needed += uint64(level.Size)
		}
	}
	if err := d.checkRoom(needed); err != nil {
		return err
	}
	for i := 0; i < n; {
		err := d.db.Update(func(txn *badger.Txn) error {
			for first := i; i < n; i++ {
				if err := step(txn, i); errors.Is(err, badger.ErrTxnTooBig) && i > first {
					break
				} else if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return region.Errorf(region.ErrUnavailable, "write to the cache in %s: %v", region.Escape(d.dir), err)
		}
	}
	return nil
}

func (d *disk) Get(key chunk.PageKey, length int) (chunk.Page, error) {
	whole := make([]byte, length)
	var err error
	if packed, ok := d.packed.Get(key); ok {
		err = unpack(whole, packed)
	} else {
		err = d.read(key, whole)
	}
	// Nothing else refers to the bytes, and a copy would double what a read allocates.
	return chunk.Page(unsafe.String(unsafe.SliceData(whole), length)), err //nolint:gosec // As above.
}

func (d *disk) read(key chunk.PageKey, into []byte) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.db.View(func(txn *badger.Txn) error {
		for at := 0; at < len(into); at += partBytes {
			item, err := txn.Get(partKey(key, at))
			if err != nil {
				return err
			}
			err = item.Value(func(packed []byte) error {
				if len(packed) <= maxPackedBytes {
					d.keep(key, len(into), slices.Clone(packed))
				}
				return unpack(into[at:min(at+partBytes, len(into))], packed)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func unpack(into, packed []byte) error {
	if n, err := s2.DecodedLen(packed); err != nil || n != len(into) {
		return errors.New("a page has changed its length")
	}
	_, err := s2.Decode(into, packed)
	return err
}

func (d *disk) Busy() bool {
	if last := d.lastPut.Load(); last != nil && time.Since(*last) < flushTime {
		return true
	}
	d.mu.RLock()
	defer d.mu.RUnlock()
	// A level's score is one or more from when it is due for a compaction until that has ended.
	return slices.ContainsFunc(d.db.Levels(), func(level badger.LevelInfo) bool { return level.Score >= 1 })
}

func (d *disk) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.checkRoom(minFreeBytes)
	if err == nil { // Closing writes too. Without room, Badger is left open for the process to end.
		err = d.db.Close()
	}
	return errors.Join(err, os.RemoveAll(d.dir), d.lock.Close())
}
