package client

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/region"
)

var keyShapes = []struct {
	name string
	draw func(*rand.Rand) string
}{
	{"prefixed", func(r *rand.Rand) string { return fmt.Sprintf("tenant/0042/orders/%012d", r.Int64N(1e12)) }},
	{"binary", func(r *rand.Rand) string {
		return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, r.Uint64()), r.Uint64()))
	}},
	{"uneven", func(r *rand.Rand) string {
		skewed := func(n int) int { return r.IntN(1 + r.IntN(1+r.IntN(n))) }
		return fmt.Sprintf("org.site%d.www/articles/%d/page-%d", skewed(300), 2000+skewed(25), r.IntN(1e8))
	}},
}

// cachedTable returns a table whose routes are all cached, and keys to look up. It has no cluster.
func cachedTable(b *testing.B, regions int, draw func(*rand.Rand) string) (*Table, []region.Route, []string) {
	b.Helper()
	noNetwork := grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return nil, net.ErrClosed })
	c, err := Dial(b.Context(), "127.0.0.1:1", WithDialOptions(noNetwork))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = c.Close() })
	random := rand.New(rand.NewPCG(1, 2))
	ends, keys := make([]string, regions-1), make([]string, 1<<20)
	for _, list := range [][]string{ends, keys} {
		for i := range list {
			list[i] = draw(random)
		}
	}
	slices.Sort(ends)
	routes, start := make([]region.Route, 0, regions), ""
	for i, end := range append(slices.Compact(ends), "") {
		r := region.Region{Table: "t", UID: "uid", Range: region.Range{Start: start, End: end}}
		routes, start = append(routes, region.Route{Region: r, Server: "server:" + strconv.Itoa(i%10), Epoch: 1}), end
	}
	table := c.Table("t")
	for page := range slices.Chunk(routes, 20_000) {
		table.of.Routes.Learn(page)
	}
	return table, routes, keys
}

func locateAll(b *testing.B, table *Table, keys []string) {
	b.Helper()
	b.ReportAllocs()
	ctx := b.Context()
	for i := 0; b.Loop(); i++ {
		if _, err := table.Locate(ctx, keys[i&(len(keys)-1)]); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkHit(b *testing.B) {
	for _, shape := range keyShapes {
		for _, regions := range []int{1000, 100_000, 1_000_000} {
			b.Run(fmt.Sprint(shape.name, "/", regions), func(b *testing.B) {
				table, _, keys := cachedTable(b, regions, shape.draw)
				locateAll(b, table, keys)
			})
		}
	}
}

// BenchmarkHitWhileReplacing gives about 100,000 routes a second a new region, which copies a run.
func BenchmarkHitWhileReplacing(b *testing.B) {
	table, routes, keys := cachedTable(b, 1_000_000, keyShapes[1].draw)
	stop := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for tick, random := time.Tick(time.Millisecond), rand.New(rand.NewPCG(3, 4)); ; {
			select {
			case <-stop:
				return
			case <-tick:
			}
			for range 100 {
				i := random.IntN(len(routes))
				routes[i].Epoch++
				routes[i].ID++
				table.of.Routes.Learn(routes[i : i+1])
			}
		}
	})
	locateAll(b, table, keys)
	close(stop)
	writer.Wait()
}
