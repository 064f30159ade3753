package chunk

import (
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

type heldPages struct {
	Pages
	putting atomic.Int64
	release chan struct{}
}

func (h *heldPages) Put(id uint64, pages []Page) error {
	h.putting.Add(1)
	<-h.release
	return h.Pages.Put(id, pages)
}

func TestChunksAreCompressedNoMoreAtOnceThanThereAreProcessors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pages, processors := &heldPages{Pages: InMemory(), release: make(chan struct{})}, runtime.GOMAXPROCS(0)
		cache := NewCache(pages, slog.New(slog.DiscardHandler))
		var b Builder
		b.Add(Record{Key: "a", Value: "1"})
		data := b.Finish()
		var loading sync.WaitGroup
		for i := range 10 * processors {
			loading.Go(func() {
				if _, err := cache.Acquire(t.Context(), fmt.Sprint(i), data, Source{}); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		if n := pages.putting.Load(); n != int64(processors) {
			t.Errorf("%d at once, on %d processors", n, processors)
		}
		close(pages.release)
		loading.Wait()
	})
}
