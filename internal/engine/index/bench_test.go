package index

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// BenchmarkMillion calls the service in this process, on a directory and Badger, with a million
// routes in 20 regions of .META..
func BenchmarkMillion(b *testing.B) {
	const regions, rowsEach, editRows = 20, 50_000, 5000
	files, err := store.OpenDirectory(b.TempDir())
	c := &cluster{TB: b, files: files}
	c.must(err)
	s, routes := c.start(b.TempDir()), c.cut("t", numbered(regions*rowsEach-1)...)
	var index []placed
	began := time.Now()
	for rows := range slices.Chunk(routes, rowsEach) {
		span := meta.Span("t", region.Range{Start: rows[0].Start, End: rows[rowsEach-1].End})
		p := s.openMeta(span.Start, span.End)
		for edit := range slices.Chunk(rows, editRows) {
			p.put(edit...)
		}
		p.checkpoint()
		index = append(index, p)
	}
	b.Logf("written and checkpointed in %v", time.Since(began))
	starts := numbered(regions*rowsEach - 1)

	for name, prefetch := range map[string]uint32{"lookup": 0, "lookup+32": 32} {
		b.Run(name, func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			for b.Loop() {
				i := random.IntN(len(starts))
				q := index[(i+1)/rowsEach].query(meta.Probe("t", starts[i]))
				q.Prefetch = prefetch
				if answer := s.lookup(q)[0]; len(answer.GetRoutes().GetIds()) == 0 {
					b.Fatal(answer)
				}
			}
		})
	}
	b.Run("list", func(b *testing.B) {
		for b.Loop() {
			var listed uint64
			for _, p := range index {
				for from := []byte(p.route.Start); len(from) > 0; {
					page := p.list(&wire.ListRequest{Range: &wire.Range{Start: from}})
					from, listed = page.GetResume(), listed+page.GetCount()
				}
			}
			if listed != regions*rowsEach {
				b.Fatalf("listed %d routes", listed)
			}
		}
	})
}
