package simulation

import (
	"encoding/binary"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/cespare/xxhash/v2"
)

var showDigest = flag.Bool("digest", false, "print a digest of each seed's messages and calls to the store, with their times")

// seedRuntime is set by the command replay, in whose runtime it exists. A seed of 0 ends a replay.
var seedRuntime func(seed uint64)

// replayable runs a seed, and if the runtime allows, leaves nothing else to chance.
func replayable(t *testing.T, seed uint64, run func()) {
	if seedRuntime != nil {
		cryptotest.SetGlobalRandom(t, seed)
		defer debug.SetGCPercent(debug.SetGCPercent(-1)) // A collection would preempt.
		runtime.GC()
		seedRuntime(seed)
		defer seedRuntime(0)
	}
	run()
}

func replayCommand() string {
	if seedRuntime != nil {
		return "go run ./integration/simulation/replay"
	}
	return "go test ./integration/simulation -run Seeds -count 20"
}

// A trace sums up all that has happened at the seams of a world, in order.
type trace struct {
	mu  sync.Mutex
	sum uint64
}

func (tr *trace) note(who, what, name string, data []byte) {
	if *showDigest {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		event := fmt.Append(binary.AppendUvarint(nil, tr.sum), time.Now().UnixNano(), who, what, name)
		tr.sum = xxhash.Sum64(append(event, data...))
	}
}
