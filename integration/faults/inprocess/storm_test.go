package inprocess

import (
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
)

var must = harness.Must

func TestStormAtBothLevelsIsLinearizable(t *testing.T) {
	c := harness.Standalone(t, node.Config{CheckpointEntries: 25, BalanceEvery: 100 * time.Millisecond})
	s, err := storm.Start(t.Context(), c.Dial, "t", 1, time.Millisecond)
	must(t, err)
	harness.Eventually(t, "a storm", func() bool { return s.Changes() >= 200 && s.Operations() >= 2000 })
	must(t, s.Stop(t.Context()))
}
