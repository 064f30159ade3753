package server_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/region"
)

func TestANodeHeedsItsProgramsLimitOnMemory(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(512 << 20))
	table := startWithTable(t)
	large := map[string]string{"v": strings.Repeat("x", 900<<10)}
	_, err := table.Put(t.Context(), "k", large)
	storetest.Must(t, err)

	ballast := make([]byte, 400<<20)
	defer runtime.KeepAlive(ballast)
	runtime.GC()
	for range 100 { // The node looks at the heap only every few milliseconds.
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		_, err = table.Put(ctx, "k", large)
		cancel()
		if errors.Is(err, region.ErrUnavailable) { // If time runs out during an attempt, the outcome is unknown instead.
			break
		}
	}
	storetest.Is(t, err, region.ErrUnavailable, "near its limit")
}
