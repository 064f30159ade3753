package regionserver

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

type idleHandler struct{}

func (idleHandler) Open(context.Context, Assignment) error { return nil }

func (idleHandler) Close(context.Context, Release) error { return nil }

func BenchmarkServe(b *testing.B) {
	for _, n := range []int{1000, 100_000, 1_000_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			f := newFakeCluster()
			s, err := Join(b.Context(), f.config(), idleHandler{})
			if err != nil {
				b.Fatal(err)
			}
			defer func() { _ = s.Shutdown(b.Context()) }()
			routes, before, began := evenRoutes(n), heapBytes(), time.Now()
			for some := range slices.Chunk(routes, 5000) {
				<-f.open(some...)
				f.with(func() { f.queue = nil })
			}
			opening, bytes := time.Since(began), heapBytes()-before
			keys := make([]string, 1<<16)
			for i := range keys {
				keys[i] = strings.Clone(routes[rand.IntN(n)].Start)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if err := s.Serve(b.Context(), "t", keys[i%len(keys)], nothing); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(bytes)/float64(n), "B/region")
			b.ReportMetric(float64(opening.Nanoseconds())/float64(n), "ns/open")
		})
	}
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
