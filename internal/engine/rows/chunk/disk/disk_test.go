package disk

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/region"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A volume is a cache on a disk of some size, of which something else takes a part.
type volume struct {
	*disk
	t          *testing.T
	takenBytes atomic.Int64
}

func newVolume(t *testing.T, config Config, diskBytes int64) *volume {
	v := &volume{t: t}
	config.Dir = t.TempDir()
	var err error
	v.disk, err = open(config, func(dir string, stat *syscall.Statfs_t) error {
		stat.Bsize, stat.Bavail = 1, uint64(max(0, diskBytes-v.takenBytes.Load()-blocksUnder(dir)))
		return nil
	})
	must(t, err)
	t.Cleanup(func() { must(t, v.Close()) })
	return v
}

func blocksUnder(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil {
			bytes += stat.Blocks * 512
		}
		return nil
	})
	return bytes
}

// noise returns the page of chunk id, which does not compress.
func noise(id uint64, bytes int) chunk.Page {
	page := make([]byte, bytes)
	_, _ = rand.NewChaCha8([32]byte{byte(id), byte(id >> 8)}).Read(page)
	return chunk.Page(page)
}

// fill puts the chunks from one id up to another, of a MiB each.
func (v *volume) fill(from, to uint64) {
	v.t.Helper()
	for id := from; id < to; id++ {
		must(v.t, v.Put(id, []chunk.Page{noise(id, 1<<20)}))
	}
}

func (v *volume) has(id uint64) bool {
	v.t.Helper()
	got, err := v.Get(chunk.PageKey{Chunk: id}, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	if must(v.t, err); got != noise(id, 1<<20) {
		v.t.Fatalf("chunk %d came back otherwise", id)
	}
	return true
}

func (v *volume) clean() {
	for v.cleanOnce() {
	}
}

func (v *volume) expectAtMost(mib int64) {
	v.t.Helper()
	v.writing.Lock()
	defer v.writing.Unlock()
	if got := blocksUnder(v.Dir) >> 20; got > mib {
		v.t.Errorf("the cache takes %d MiB, want at most %d", got, mib)
	}
}

func TestPagesOfAnySizeComeBack(t *testing.T) {
	v := newVolume(t, Config{}, 1<<30)
	var pages []chunk.Page
	for _, length := range []int{1, chunk.PageBytes, blockBytes, blockBytes + 1, 1 << 20} {
		pages = append(pages, noise(1, length), chunk.Page(strings.Repeat("x", length)))
	}
	must(t, v.Put(1, pages))
	v.packed.Purge()
	for n, want := range pages {
		if got, err := v.Get(chunk.PageKey{Chunk: 1, N: n}, len(want)); got != want || err != nil {
			t.Errorf("page %d, of %d bytes, came back otherwise: %v", n, len(want), err)
		}
	}
}

func TestTheOldestChunksGiveWayToEachBound(t *testing.T) {
	for name, bound := range map[string]struct {
		Config
		diskBytes int64
	}{
		"its size":    {Config{Bytes: 20 << 20}, 1 << 30},
		"the disk":    {Config{}, spareBytes + 20<<20},
		"descriptors": {Config{Bytes: 40 << 20, Files: 2 * (otherFiles + 4)}, 1 << 30},
	} {
		t.Run(name, func(t *testing.T) {
			v := newVolume(t, bound.Config, bound.diskBytes)
			v.fill(0, 60)
			v.expectAtMost(21)
			if v.has(0) || !v.has(55) || !v.has(59) {
				t.Error("it has not kept just the newest")
			}
		})
	}
}

func TestAFullDiskIsAnErrorAndGetsItsRoomBack(t *testing.T) {
	v := newVolume(t, Config{}, 200<<20)
	v.fill(0, 20)
	v.takenBytes.Store(200 << 20)
	v.clean()
	v.expectAtMost(0)
	if err := v.Put(99, []chunk.Page{"page"}); err == nil || !strings.Contains(err.Error(), "0 MiB free") {
		t.Errorf("a put: %v", err)
	}
	v.writing.Lock()
	if len(v.unfreed) != 1 || v.unfreed[0].db.IsClosed() {
		t.Error("Badger was closed, which writes, and would be a SIGBUS")
	}
	v.writing.Unlock()
	v.takenBytes.Store(0)
	if v.fill(20, 21); !v.has(20) {
		t.Error("it keeps nothing once there is room again")
	}
}

func TestDeadChunksGiveTheirRoomBackAndLiveOnesStay(t *testing.T) {
	v := newVolume(t, Config{}, 1<<30)
	v.fill(0, 50)
	for id := range uint64(50) {
		if id%10 != 0 {
			v.Remove(id)
		}
	}
	v.clean()
	v.expectAtMost(6)
	for id := range uint64(50) {
		if v.has(id) != (id%10 == 0) {
			t.Errorf("chunk %d: there is %v", id, v.has(id))
		}
		v.Remove(id)
	}
	v.clean()
	v.expectAtMost(0)
}

func TestFilesThatAreCutShortOrDeletedAreNoCrash(t *testing.T) {
	v := newVolume(t, Config{}, 1<<30)
	v.fill(0, 2)
	logs, _ := filepath.Glob(v.Dir + "/*/*.vlog")
	must(t, os.Truncate(logs[0], 100))
	if _, err := v.Get(chunk.PageKey{Chunk: 1}, 1<<20); err == nil {
		t.Error("a page was read from beyond the end of its file")
	}
	if v.fill(2, 3); !v.has(2) {
		t.Error("it keeps nothing afterwards")
	}
	must(t, os.RemoveAll(v.Dir))
	v.fill(3, 4)
}

func TestACacheWipesOnlyItsOwnFilesAndIsNotShared(t *testing.T) {
	dir := t.TempDir()
	theirs, stale := filepath.Join(dir, "notes.txt"), filepath.Join(dir, pagesDir, "MANIFEST")
	must(t, errors.Join(os.Mkdir(filepath.Dir(stale), 0o700), os.WriteFile(theirs, nil, 0o600), os.WriteFile(stale, []byte("junk"), 0o600)))
	pages, err := Open(Config{Dir: dir})
	must(t, err)
	defer pages.Close()
	if _, err := os.Stat(stale); err == nil {
		t.Error("the last run's files are still there")
	}
	_, err = os.Stat(theirs)
	must(t, err)
	if _, err := Open(Config{Dir: dir}); !errors.Is(err, region.ErrInvalid) {
		t.Errorf("a second cache in the directory: %v", err)
	}
}
