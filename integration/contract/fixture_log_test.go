package contract

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/wal"
)

// A forgetfulDisk can drop the writes that are not synced, as a loss of power would. The shared log then has their only copy.
type forgetfulDisk struct {
	store.Disk
	forgetting atomic.Bool
	forgotten  atomic.Int64
}

func (d *forgetfulDisk) WriteUnsynced(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	if d.forgetting.Load() {
		d.forgotten.Add(1)
		return nil
	}
	return d.Disk.WriteUnsynced(ctx, name, offset, data, padBytes)
}

// withLog returns a directory whose regions share their syncs, as those of a server do.
func withLog(t *testing.T, files store.Disk) (store.Store, *forgetfulDisk) {
	disk := &forgetfulDisk{Disk: files}
	logged, err := wal.Open(t.Context(), disk)
	must(t, err)
	t.Cleanup(func() { must(t, logged.Close()) })
	return logged, disk
}

// writeOnlyToLog writes to several regions at once, which makes them share the log, until the disk has dropped a write.
func (d *forgetfulDisk) writeOnlyToLog(t *testing.T, c cluster) {
	round := 0
	harness.Eventually(t, "a write that goes to the log", func() bool {
		var writers sync.WaitGroup
		for _, key := range []string{orderKey(1), orderKey(11), orderKey(21)} {
			writers.Go(func() {
				if _, err := c.Table(orders).Put(t.Context(), key, map[string]string{"logged": fmt.Sprint(round)}); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		round++
		d.forgetting.Store(true) // The first round has opened the regions.
		return d.forgotten.Load() > 0
	})
}
