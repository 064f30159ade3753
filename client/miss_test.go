package client_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// BenchmarkMiss sets an uncached lookup beside an empty call to the same fake server.
func BenchmarkMiss(b *testing.B) {
	f := onLoopback(b)
	keys := numberedKeys(50_000)
	f.create("t", keys...)
	table, pool := f.dial(client.WithCacheRoutes(128)).Table("t"), rpc.NewPool(rpc.Credentials{})
	defer pool.Close()
	index := wire.NewIndexClient(pool.Conn(f.nodes[metaNode]))
	work := []struct {
		name string
		do   func(context.Context) error
	}{
		{"empty", func(ctx context.Context) error {
			_, err := index.Lookup(ctx, &wire.LookupRequest{})
			return err
		}},
		{"lookup", func(ctx context.Context) error {
			_, err := table.Locate(ctx, keys[rand.N(len(keys))])
			return err
		}},
	}
	for _, callers := range []int{1, 64} {
		for _, w := range work {
			b.Run(fmt.Sprint(w.name, "/", callers), func(b *testing.B) {
				b.ReportAllocs()
				var running sync.WaitGroup
				for caller := range callers {
					running.Go(func() {
						for i := caller; i < b.N; i += callers {
							if err := w.do(b.Context()); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				running.Wait()
				f.edit(func() { f.calls, f.queries = nil, nil })
			})
		}
	}
}
