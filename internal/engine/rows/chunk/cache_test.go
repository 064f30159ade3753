package chunk

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

type fullDisk struct {
	Pages
	full    atomic.Bool
	removed atomic.Int64
}

func (s *fullDisk) Remove(id uint64, spans []Span) error {
	if s.full.Load() {
		return region.ErrUnavailable
	}
	s.removed.Add(1)
	return s.Pages.Remove(id, spans)
}

func TestADeletionWaitsUntilThereIsRoomForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := openCache(t)
		s := &fullDisk{Pages: cache.pages}
		s.full.Store(true)
		cache.pages = s
		checkReads(t, cache, build("value"))
		time.Sleep(3 * retryPause)
		s.full.Store(false)
		if time.Sleep(2 * retryPause); s.removed.Load() != 1 {
			t.Errorf("%d chunks were deleted, want 1", s.removed.Load())
		}
	})
}
