package rowstore

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/store"
)

// BenchmarkPause times what a region's writers wait for in a move and in a split, less the master's
// part, on a directory and Badger. A hundred writes come between the preparation and the close.
func BenchmarkPause(b *testing.B) {
	for _, mib := range []int{1, 64} {
		b.Run(fmt.Sprint(mib, "MiB"), func(b *testing.B) {
			c := newCluster(b)
			var err error
			c.files, err = store.OpenDirectory(b.TempDir())
			c.must(err)
			c.config.Bounds.ChunkBytes = 1 << 20
			var servers [2]*server
			for i := range servers {
				c.config.Cache.Dir = b.TempDir()
				servers[i] = c.start()
			}
			rows, random := mib<<10, rand.New(rand.NewPCG(1, 2))
			p := servers[0].open(c.region("t", "", ""))
			p.fill(0, rows, 1000)
			p.checkpoint()
			spent := map[string]time.Duration{}
			timed := func(unit string, times int, work func()) {
				began := time.Now()
				for range times {
					work()
				}
				spent[unit] += time.Since(began) / time.Duration(times)
			}
			write := func() { i := random.IntN(rows); p.fill(i, i+1, 1000) }
			for i := 1; b.Loop(); i++ {
				to := servers[i%2]
				c.must(to.rows.Prepare(c.ctx, p.route, false))
				timed("ms/write", 100, write)
				timed("ms/move", 1, func() { p = p.move(to); write() })
				c.must(to.rows.Prepare(c.ctx, p.route, true))
				timed("ms/write", 100, write)
				var left, right placed
				timed("ms/split", 1, func() { left, right = p.split(numbered(rows/2), to); right.put("z", "1") })
				p = left.merge(right)
			}
			spent["ms/write"] /= 2
			for unit, total := range spent {
				b.ReportMetric(total.Seconds()*1000/float64(b.N), unit)
			}
		})
	}
}
