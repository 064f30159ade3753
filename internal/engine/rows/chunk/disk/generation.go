package disk

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

const (
	// A chunk is stored in blocks, which go to Badger's value log and are read there in place. Their keys
	// are so few that they seldom leave its memtable, so it has next to nothing to do in the background.
	blockBytes    = 256 << 10
	memTableBytes = 1 << 20
	// Each file of a value log stays open, besides so many others.
	maxLogFileBytes = 64 << 20
	otherFiles      = 6
	// Badger syncs each such file when it is full. All of one at once would hold up the journals on the same disk
	// for a tenth of a second, so it is synced in steps.
	syncEveryBytes = 2 << 20
	closePatience  = 5 * time.Second
)

// A generation is one Badger, which only grows.
type generation struct {
	dir          string
	logFileBytes int64
	// bytes is all that was put, and liveBytes what of that is still wanted. They are guarded by the disk's mu.
	bytes, liveBytes int64
	unsyncedBytes    int // guarded by the disk's writing
	// A sealed one takes no more, and is cleaned next: it is being emptied, or a read of it has failed.
	sealed atomic.Bool

	mu      sync.RWMutex // held for reading by each read, as no file may go from under one
	db      *badger.DB
	emptied bool
}

func openGeneration(dir string, logFileBytes int64) (g *generation, err error) {
	defer func() {
		if err != nil {
			_ = os.RemoveAll(dir) // At worst it stays until the next start.
		}
	}()
	defer survive(&err)()
	g = &generation{dir: dir, logFileBytes: logFileBytes}
	g.db, err = badger.Open(badger.DefaultOptions(dir).
		WithLogger(nil).WithMetricsEnabled(false).WithSyncWrites(false).WithDetectConflicts(false).
		WithMemTableSize(memTableBytes).WithNumMemtables(2).WithNumCompactors(2).WithBaseTableSize(memTableBytes).
		WithCompression(options.None).WithBlockCacheSize(0).WithChecksumVerificationMode(options.OnBlockRead).
		WithValueThreshold(32).WithValueLogFileSize(logFileBytes))
	return g, err
}

// survive is deferred, and called, around Badger. That maps its files and trusts them, so one that has
// been damaged or cut short shows as a panic or a fault.
func survive(err *error) func() {
	before := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(before)
		if cause := recover(); cause != nil {
			*err = fmt.Errorf("badger: %v", cause)
		}
	}
}

func (g *generation) files() int { return otherFiles + 1 + int(g.bytes/g.logFileBytes) }

func blockKey(id uint64, offset int) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(make([]byte, 0, 12), id), uint32(offset/blockBytes))
}

func (g *generation) write(id uint64, data []byte) error {
	for at := 0; at < len(data); at += blockBytes {
		err := g.db.Update(func(txn *badger.Txn) error { return txn.Set(blockKey(id, at), data[at:min(at+blockBytes, len(data))]) })
		if err != nil {
			return err
		}
	}
	if g.unsyncedBytes += len(data); g.unsyncedBytes < syncEveryBytes {
		return nil
	}
	g.unsyncedBytes = 0
	return g.db.Sync()
}

// read returns a copy of some bytes of a chunk.
func (g *generation) read(id uint64, from, to int) (data []byte, err error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.emptied {
		return nil, fs.ErrNotExist
	}
	defer func() { g.sealed.CompareAndSwap(false, err != nil) }()
	defer survive(&err)()
	data = make([]byte, 0, to-from)
	return data[:to-from], g.db.View(func(txn *badger.Txn) error {
		for at := from; at < to; at += blockBytes - at%blockBytes {
			item, err := txn.Get(blockKey(id, at))
			if err != nil {
				return err
			}
			err = item.Value(func(block []byte) error {
				data = append(data, block[at%blockBytes:min(blockBytes, at%blockBytes+to-at):len(block)]...)
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// empty gives back the room of the values without a write, and spares the disk those not yet written.
func (g *generation) empty() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.emptied = true
	entries, _ := os.ReadDir(g.dir) // What cannot be emptied goes with the directory.
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".vlog" {
			_ = os.Truncate(filepath.Join(g.dir, entry.Name()), 0)
		}
	}
}

// free closes an emptied generation, which takes a little room and a few descriptors, and deletes it.
func (g *generation) free() {
	_ = os.MkdirAll(g.dir, 0o700) // If somebody has deleted it, Badger would wait for ever to write there.
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = g.db.Close() // Nothing in it is wanted.
		_ = os.RemoveAll(g.dir)
	}()
	select {
	case <-closed:
	case <-time.After(closePatience): // A panic has left one of its locks held.
	}
}
