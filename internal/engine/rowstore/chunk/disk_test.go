package chunk

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

// Any write would be a SIGBUS.
func TestBadgerWritesNothingToAFullDisk(t *testing.T) {
	d, err := openDisk(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = errors.Join(os.Mkdir(d.dir, 0o700), d.db.Close()) }() // Badger waits for somewhere to flush to.
	pages, _ := parse(build("value"))
	spans := []Span{{length: len(pages[0])}}
	if err := d.put(1, pages); err != nil {
		t.Fatal(err)
	}
	written := d.db.MaxVersion()
	d.statfs = func(string, *syscall.Statfs_t) error { return nil }
	for what, err := range map[string]error{"put": d.put(2, pages), "remove": d.remove(1, spans)} {
		if !errors.Is(err, region.ErrUnavailable) {
			t.Errorf("%s: got %v, want a refusal", what, err)
		}
	}
	if err := d.remove(2, spans); err != nil {
		t.Errorf("removing what was never put: %v", err)
	}
	if _ = d.close(); d.db.IsClosed() || d.db.MaxVersion() != written {
		t.Error("Badger has written, or flushed")
	}
}

type fullShelf struct {
	shelf
	full    atomic.Bool
	removed atomic.Int64
}

func (s *fullShelf) remove(id uint64, spans []Span) error {
	if s.full.Load() {
		return region.ErrUnavailable
	}
	s.removed.Add(1)
	return s.shelf.remove(id, spans)
}

func TestADeletionWaitsUntilThereIsRoomForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := openCache(t, "")
		s := &fullShelf{shelf: cache.shelf}
		s.full.Store(true)
		cache.shelf = s
		checkReads(t, cache, build("value"))
		time.Sleep(3 * retryPause)
		s.full.Store(false)
		if time.Sleep(2 * retryPause); s.removed.Load() != 1 {
			t.Errorf("%d chunks were deleted, want 1", s.removed.Load())
		}
	})
}
