package rows

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

func (p placed) layout() *layout {
	r, err := p.rows.host.ForWriting(p.route)
	p.must(err)
	a, err := r.Activate(p.ctx)
	p.must(err)
	return a.State.current.Load().layout
}

// amplification checkpoints after each of so many batches of 100 rows, and returns the bytes of rows
// in all the chunks that were made, for each byte that was written.
func (p placed) amplification(batches int, row func(i int) int) float64 {
	made, written := map[string]int64{}, 0
	for b := range batches {
		var keys []string
		for i := range 100 {
			keys = append(keys, numbered(row(100*b+i)))
		}
		var batch []*wire.Mutation
		for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
			batch, written = append(batch, put(key, strings.Repeat("x", 100))), written+len(key)+100
		}
		p.write(p.requestID(), batch...)
		p.checkpoint()
		for _, r := range slices.Concat(p.layout().layers...) {
			made[r.file.Name] = r.Total.Stored
		}
		if size := p.layout().size; len(p.layout().layers) > maxLayers || size.Stored > 2*size.Bytes {
			p.t.Fatalf("a checkpoint left %d layers of %+v", len(p.layout().layers), size)
		}
	}
	var total int64
	for _, bytes := range made {
		total += bytes
	}
	return float64(total) / float64(written)
}

// Rewriting every chunk that a write has touched would make the last two about 30 and 20.
func TestCheckpointsWriteLittleMoreThanWhatIsNew(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, work := range []struct {
		name string
		row  func(i int) int
		most float64
	}{
		{"in key order", func(i int) int { return i }, 1.1},
		{"new rows at random", func(i int) int { return i * 7919 % 6000 }, 2.5},
		{"the same rows again", func(int) int { return random.IntN(2000) }, 3},
	} {
		simulate(t, func(t *testing.T, c *cluster) {
			if got := c.start().open(c.region("t", "", "")).amplification(60, work.row); got > work.most {
				t.Errorf("%s: %.2f bytes of chunks for each byte written; want at most %v", work.name, got, work.most)
			}
		})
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

func TestLayersDoNotPileUpInARegionThatIsOnlySplitAndMerged(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		s := c.start()
		p := s.open(c.region("t", "", ""))
		for i := range 3 * maxLayers {
			p.put(numbered(i), "1")
			left, right := p.split("m", s)
			p = left.merge(right)
			synctest.Wait()
			if n := len(p.layout().layers); n >= 2*maxLayers {
				t.Fatalf("%d layers after %d splits", n, i+1)
			}
		}
		p.expectRows(3 * maxLayers)
	})
}

func TestAnIndexIsOneLayerAfterACheckpointOrASplit(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		p := c.start().open(c.region(region.MetaTable, "", ""))
		write := func(key string) {
			_, err := p.send(&wire.WriteRequest{Mark: &wire.Mark{Term: 1, Sequence: c.next()}, Mutations: []*wire.Mutation{put(key, "1")}})
			c.must(err)
		}
		for _, key := range []string{"a", "c"} {
			write(key)
			p.checkpoint()
		}
		before := len(p.layout().layers)
		write("b")
		p, _ = p.split("m", p.server)
		synctest.Wait()
		if after := len(p.layout().layers); before != 1 || after != 1 {
			t.Errorf("%d layers before the split, and %d after", before, after)
		}
		p.expectRows(3)
	})
}

func TestABuilderCountsRightWhatIsLeftWhenALowerLayerIsLost(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		p := c.start().open(c.region("t", "", ""))
		p.fill(0, 1000, 100)
		p.checkpoint()
		lost := p.layout().layers[0]
		p.fill(0, 300, 50)
		p.checkpoint()
		p.put("z", "1")
		p.checkpoint() // The journal from the start is now gone.
		p.close(regionserver.Lost)
		for _, r := range lost {
			c.must(c.files.Delete(c.ctx, r.file.Name))
		}
		scratch := store.NewMemory()
		_, err := shard.Salvage(c.ctx, c.files, p.route.Region, scratch)
		c.must(err)

		b, err := NewBuilder(c.ctx, scratch, p.route.Region, c.next(), nil)
		c.must(err)
		defer b.Close()
		contents, err := b.Finish(c.ctx, "")
		c.must(err)
		repaired := c.region("t", "", "")
		c.must(shard.Derive(c.ctx, scratch, repaired, contents))
		p = c.startOn(scratch).open(repaired)
		if size, err := p.rows.Measure(c.ctx, p.route); size.Rows != 301 || err != nil {
			t.Errorf("Measure: %+v, %v; want 301 rows", size, err)
		}
		p.expectRows(301)
	})
}
