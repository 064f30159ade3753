package limits

import (
	endian "encoding/binary"
	"flag"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const sessionTimeout = 2 * time.Second

// onSlowDisk starts a master and a region server, on a store that takes as long over each sync as it is told to.
func onSlowDisk(t *testing.T, limits admit.Limits) (_ *harness.Cluster, syncNanos *atomic.Int64) {
	syncNanos = &atomic.Int64{}
	disk := store.NewMemory().View(func(call store.Call) error {
		if call.Op == "sync" && !call.Done {
			time.Sleep(time.Duration(syncNanos.Load()))
		}
		return nil
	})
	return harness.Roles{Store: disk, Config: node.Config{SessionTimeout: sessionTimeout, Limits: limits}, Servers: 1}.Start(t), syncNanos
}

var slow = flag.Bool("slow", false, "also pass the limits that take seconds to reach")

func skipUnlessSlow(t *testing.T) {
	if !*slow {
		t.Skip("give -slow")
	}
}

func targetOf(r region.Route) *wire.Target {
	return &wire.Target{Table: r.Table, Key: []byte(r.Start), Epoch: r.Epoch}
}

func requestID(at time.Time, serial uint64) []byte {
	return endian.BigEndian.AppendUint64(endian.BigEndian.AppendUint64(nil, uint64(at.UnixMicro())), serial)
}

func errOf[T any](_ T, err error) error { return err }

var must = harness.Must

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if rpc.KindName(err) != rpc.KindName(region.ErrUnavailable) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v; want unavailable, and %q", err, text)
	}
}
