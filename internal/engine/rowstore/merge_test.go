package rowstore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const maxLayers = 16

func (p placed) layout() (shape rows.Shape) {
	p.must(p.rows.Read(p.ctx, p.target(), func(_ region.Route, v *rows.View) error {
		shape = v.Shape()
		return nil
	}))
	return shape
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
		for _, layer := range p.layout().Layers {
			for name, size := range layer {
				made[name] = size.Stored
			}
		}
		if size := p.layout().Size; len(p.layout().Layers) > maxLayers || size.Stored > 2*size.Bytes {
			p.t.Fatalf("a checkpoint left %d layers of %+v", len(p.layout().Layers), size)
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

func TestLayersDoNotPileUpInARegionThatIsOnlySplitAndMerged(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		s := c.start()
		p := s.open(c.region("t", "", ""))
		for i := range 3 * maxLayers {
			p.put(numbered(i), "1")
			left, right := p.split("m", s)
			p = left.merge(right)
			synctest.Wait()
			if n := len(p.layout().Layers); n >= 2*maxLayers {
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
		before := len(p.layout().Layers)
		write("b")
		p, _ = p.split("m", p.server)
		synctest.Wait()
		if after := len(p.layout().Layers); before != 1 || after != 1 {
			t.Errorf("%d layers before the split, and %d after", before, after)
		}
		p.expectRows(3)
	})
}

// overwrite writes every nth of the first rows of an index, with 4 KiB each.
func (p placed) overwrite(rows, nth int) {
	var batch []*wire.Mutation
	for i := 0; i < rows; i += nth {
		batch = append(batch, put(numbered(i), strings.Repeat("x", 4<<10)))
	}
	for some := range slices.Chunk(batch, 100) {
		_, err := p.send(&wire.WriteRequest{Mark: &wire.Mark{Term: 1, Sequence: p.next()}, Mutations: some})
		p.must(err)
	}
}

func TestAnIndexPutsOffItsMergeUntilAFailoverIsOver(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		const rows = 3000
		s := c.start()
		p := s.open(c.region(region.MetaTable, "", ""))
		expectLayers := func(when string, want int) {
			if got := len(p.layout().Layers); got != want {
				t.Errorf("%s there are %d layers; want %d", when, got, want)
			}
			p.expectRows(rows)
		}
		p.overwrite(rows, 1)
		p.checkpoint()
		p.overwrite(rows, 10) // Too few are dead for a rewrite on their account.
		p.checkpoint()
		expectLayers("after the checkpoint", 2)
		for round := range 3 {
			for i := range 1000 {
				s.open(c.region(fmt.Sprint("t", round), numbered(i), numbered(i+1)))
			}
			time.Sleep(10*time.Second + time.Millisecond)
		}
		expectLayers("while regions pour in", 2)
		time.Sleep(30 * time.Second)
		expectLayers("afterwards", 1)

		for range 2 {
			p.overwrite(rows, 10)
			p.checkpoint()
		}
		expectLayers("after two such checkpoints", 1)
	})
}

func TestAStopLeavesAnIndexOneLayerAndNothingToReplay(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		const rows = 1000
		s := c.start()
		p := s.open(c.region(region.MetaTable, "", ""))
		p.overwrite(rows, 1)
		p.checkpoint()
		p.overwrite(rows, 3)
		s.rows.ShortenJournals(c.ctx)
		if layers, bytes := len(p.layout().Layers), s.rows.Usage().MemoryBytes; layers != 1 || bytes != 0 {
			t.Errorf("%d layers, and %d bytes that are only in the journal", layers, bytes)
		}
		p.expectRows(rows)
	})
}

func TestACheckpointKeepsTheOneRowThatWasNotOverwritten(t *testing.T) {
	for _, untouched := range []int{0, 1} {
		simulate(t, func(_ *testing.T, c *cluster) {
			p := c.start().open(c.region("t", "", ""))
			p.fill(0, 100, 1000)
			p.checkpoint()
			p.fill(untouched, 99, 10)
			p.write(p.requestID(), &wire.Mutation{Op: wire.Mutation_OP_DELETE, Key: []byte(numbered(99))})
			p.checkpoint()
			p.expectRows(99)
		})
	}
}

func TestABuilderCountsRightWhatIsLeftWhenALowerLayerIsLost(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		p := c.start().open(c.region("t", "", ""))
		p.fill(0, 1000, 100)
		p.checkpoint()
		lost := p.layout().Layers[0]
		p.fill(0, 300, 50)
		p.checkpoint()
		p.put("z", "1")
		p.checkpoint() // The journal from the start is now gone.
		p.close(member.Lost)
		for name := range lost {
			c.must(c.files.Delete(c.ctx, name))
		}
		scratch := store.NewMemory()
		_, err := shard.Salvage(c.ctx, c.files, p.route.Region, scratch)
		c.must(err)

		b, err := rows.NewBuilder(c.ctx, scratch, p.route.Region, c.next(), nil)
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
