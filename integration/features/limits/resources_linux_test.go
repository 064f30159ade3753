package limits

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// noise is a value that does not compress.
func noise(seed, bytes int) string {
	value := make([]byte, bytes)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(value)
	return string(value)
}

func TestACrowdWithLargeRowsIsServedOrRefusedByNameInBoundedMemory(t *testing.T) {
	const callers, rowBytes = 600, 1_000_000
	s := startServer(t, memoryCap(serverMiB))
	must(t, errOf(s.Admin().PauseBalancer(t.Context())))
	route, err := s.Table("t").Locate(t.Context(), "")
	must(t, err)
	pool := rpc.NewPool(rpc.Credentials{})
	defer pool.Close()
	rows, columns := wire.NewRowsClient(pool.Conn(route.Server)), []*wire.Column{{Name: "v", Value: []byte(noise(0, rowBytes))}}
	must(t, errOf(s.Table("t").Put(t.Context(), "large", map[string]string{"v": noise(0, rowBytes)})))
	for name, call := range map[string]func(i int) error{
		"writers": func(i int) error {
			return errOf(rows.Write(t.Context(), &wire.WriteRequest{
				Target: targetOf(route), RequestId: rpc.NewRequestID(), Mutations: []*wire.Mutation{{Key: fmt.Append(nil, i), Columns: columns}},
			}))
		},
		"readers": func(int) error {
			return errOf(rows.Get(t.Context(), &wire.GetRequest{Target: rpc.Target(route, "large")}))
		},
	} {
		var crowd errgroup.Group
		for i := range callers {
			crowd.Go(func() error {
				if err := call(i); !overloaded(err) {
					return err
				}
				return nil
			})
		}
		if err := crowd.Wait(); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		s.put(t, "after the "+name)
	}
}

func TestAServerHoldsMoreThanItsCacheAndItsDescriptorsAllow(t *testing.T) {
	const rowBytes = 500_000
	count := 120
	if *slow {
		count = 1200
	}
	s := startServer(t, memoryCap(serverMiB)+" && ulimit -n 128", "--cache-size=16MiB", "--split-size=20MiB")
	key := func(i int) string { return fmt.Sprintf("k%04d", i) }
	for i := range count {
		must(t, errOf(s.Table("t").Put(t.Context(), key(i), map[string]string{"v": noise(i, rowBytes)})))
	}
	must(t, errOf(s.Admin().Checkpoint(t.Context(), "t")))
	i := 0
	for row, err := range s.Table("t").Scan(t.Context(), region.Prefix("k")) {
		if must(t, err); row.Key != key(i) || row.Columns["v"] != noise(i, rowBytes) {
			t.Fatalf("row %d is not as it was written", i)
		}
		i++
	}
	if log := s.logged(t); i != count || strings.Contains(log, "too many open files") {
		t.Errorf("%d of %d rows came back", i, count)
	}
}
