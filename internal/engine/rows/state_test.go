package rows

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

func newTestEngine() *Engine {
	return NewEngine(store.NewMemory(), chunk.NewCache(chunk.InMemory(), slog.New(slog.DiscardHandler)), Bounds{})
}

func TestANewerFormatIsNotTakenForDamage(t *testing.T) {
	s := newTestEngine().NewState(region.Region{Table: "t"})
	_, entry := s.Apply(opCall+1, nil)
	image := s.Load(t.Context(), shard.Image{Contents: shard.Contents{Extra: []byte{headerFormat + 1}}})
	_, file := s.engine.cache.Acquire(t.Context(), "c", nil, chunk.Source{Whole: func(context.Context) ([]byte, error) { return []byte{2}, nil }})
	for _, err := range []error{entry, image, file} {
		if !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), "newer format") {
			t.Errorf("got %v", err)
		}
	}
}

func TestMarksAndSealsAreCheckedInJournalOrder(t *testing.T) {
	s := newTestEngine().NewState(region.Region{Table: "t"})
	var batch Batch
	batch.Put("a", nil)
	if _, err := s.Apply(opSeal, header{mark: mark{2, 1}, seal: "s"}.encode(&Batch{})); err != nil {
		t.Fatal(err)
	}
	for kind, h := range map[error]header{region.ErrConflict: {mark: mark{1, 1}, seal: "s"}, region.ErrUnavailable: {}} {
		if got, err := s.Apply(opWrite, append(h.encode(&Batch{}), batch.data...)); err != nil || !errors.Is(got.Refused, kind) || s.View().size.Rows != 0 {
			t.Errorf("got %v, %v and %d rows; want %v", got, err, s.View().size.Rows, kind)
		}
	}
}

// A server's regions share its memory, so the more it holds, the more checkpoints it takes to fill one.
func TestTenTimesTheCheckpointsRewriteARowAboutOnceMore(t *testing.T) {
	for checkpoints, most := range map[int]float64{10: 1, 100: 2, 1000: 3.5, 10_000: 6} {
		var sizes []chunk.Tally
		var written int64
		for range checkpoints {
			merged := chunk.Tally{Bytes: 1 << 20, Stored: 1 << 20}
			keep := layersToKeep(sizes, merged, maxLayers)
			for _, size := range sizes[keep:] {
				merged = merged.Plus(size)
			}
			sizes, written = append(sizes[:keep], merged), written+merged.Stored>>20
		}
		if got := float64(written) / float64(checkpoints); got > most {
			t.Errorf("in %d checkpoints a row is written %.2f times; want at most %v", checkpoints, got, most)
		}
	}
}
