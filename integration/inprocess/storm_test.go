package inprocess

import (
	"context"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/internal/fleet"
	"github.com/rootmeta/rootmeta/integration/internal/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
)

type cluster struct {
	*node.Node
	t *testing.T
}

func start(t *testing.T, config node.Config) cluster {
	t.Helper()
	config.Listen = "127.0.0.1:0"
	n, err := node.StartStandalone(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { must(t, n.Shutdown(context.Background())) })
	return cluster{n, t}
}

func (c cluster) dial() *client.Client {
	dialled, err := client.Dial(c.t.Context(), c.Address(), client.WithTimeout(fleet.Patience))
	must(c.t, err)
	c.t.Cleanup(func() { _ = dialled.Close() })
	return dialled
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestStormAtBothLevelsIsLinearizable(t *testing.T) {
	c := start(t, node.Config{Data: t.TempDir(), CheckpointEntries: 25, BalanceEvery: 100 * time.Millisecond})
	s, err := storm.Start(t.Context(), c.dial, "t", 1, time.Millisecond)
	must(t, err)
	fleet.Eventually(t, "a storm", func() bool { return s.Changes() >= 200 && s.Operations() >= 2000 })
	must(t, s.Stop(t.Context()))
}
