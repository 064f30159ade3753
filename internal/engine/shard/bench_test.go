package shard

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

func tempStore(tb testing.TB) store.Store {
	tb.Helper()
	s, err := store.OpenDirectory(tb.TempDir())
	must(tb, err)
	return s
}

var hundredBytes = string(make([]byte, 100))

// BenchmarkSync is the floor under BenchmarkAppend: one write over zeros, and one sync.
func BenchmarkSync(b *testing.B) {
	const fileBytes = 1 << 20
	s := tempStore(b).(store.Appender)
	must(b, s.Create(b.Context(), "file", make([]byte, fileBytes)))
	for i := int64(0); b.Loop(); i++ {
		must(b, s.WriteAt(b.Context(), "file", i*128%fileBytes, []byte(hundredBytes), 0))
	}
}

func BenchmarkAppend(b *testing.B) {
	o := open(b, tempStore(b), whole, 1)
	for b.Loop() {
		o.add(hundredBytes)
	}
}

// BenchmarkSlowStore adds 20 ms to every call of a store that cannot append.
func BenchmarkSlowStore(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			o := open(b, store.WithoutAppend(store.NewMemory().View(delay(20*time.Millisecond))), whole, 1)
			var taken atomic.Int64
			var group sync.WaitGroup
			b.ResetTimer()
			for range callers {
				group.Go(func() {
					for taken.Add(1) <= int64(b.N) {
						if err := o.try(hundredBytes); err != nil {
							b.Error(err)
						}
					}
				})
			}
			group.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "appends/s")
		})
	}
}

// BenchmarkSplit times the shard's part of the pause in a split, up to each daughter's first write.
func BenchmarkSplit(b *testing.B) {
	s := tempStore(b)
	for i := uint64(0); b.Loop(); i++ {
		b.StopTimer()
		daughters := []region.Region{left, right}
		parent := whole
		parent.ID = 2 * i
		o := open(b, s, parent, 1)
		o.add(hundredBytes)
		b.StartTimer()
		im, err := o.Retire(b.Context())
		must(b, err)
		var group sync.WaitGroup
		for _, daughter := range daughters {
			group.Go(func() {
				daughter.ID = 2*i + 1
				err := Derive(b.Context(), s, daughter, im.Contents)
				if err == nil {
					o, err := tryOpen(b, s, daughter, 2)
					if err != nil || o.try(hundredBytes) != nil {
						b.Error("the daughter takes no write:", err)
					}
				} else {
					b.Error(err)
				}
			})
		}
		group.Wait()
	}
}

// BenchmarkMove times the shard's part of the pause in a move, up to the first write.
func BenchmarkMove(b *testing.B) {
	s := tempStore(b)
	o := open(b, s, whole, 1)
	for epoch := uint64(2); b.Loop(); epoch++ {
		b.StopTimer()
		o.checkpoint()
		f, state := follow(b, s, whole)
		o.add(hundredBytes)
		b.StartTimer()
		o.Close()
		o = promote(b, f, state, epoch)
		o.add(hundredBytes)
	}
}
