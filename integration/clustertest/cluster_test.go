package clustertest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/clustertest"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/region"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var must = harness.Must

// withRow starts a cluster whose table t has a row k on the first server.
func withRow(t *testing.T) (c *clustertest.Cluster, owner string) {
	t.Parallel()
	c = clustertest.Start(t, clustertest.Config{Servers: 2})
	must(t, c.Client().Admin().CreateTable(t.Context(), "t", client.TableSpec{}))
	must(t, c.Move("t", "k", c.Servers()[0]))
	_, err := c.Client().Table("t").Put(t.Context(), "k", map[string]string{"v": "1"})
	must(t, err)
	return c, c.Servers()[0]
}

// readRow checks the row, and returns who served it.
func readRow(t *testing.T, c *clustertest.Cluster) (owner string) {
	t.Helper()
	row, err := c.Client().Table("t").Get(t.Context(), "k")
	if must(t, err); row.Columns["v"] != "1" {
		t.Fatalf("the row is %v", row)
	}
	route, err := c.Client().Table("t").Locate(t.Context(), "k")
	must(t, err)
	return route.Server
}

func TestAPausedServerLosesItsRegionsAndJoinsAgainWhenResumed(t *testing.T) {
	c, owner := withRow(t)
	must(t, c.Pause(owner))
	if readRow(t, c) == owner {
		t.Fatal("a paused server answered")
	}
	must(t, c.Resume(owner))
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for poll := time.Tick(10 * time.Millisecond); ; <-poll {
		servers, err := c.Client().Admin().Servers(ctx)
		must(t, err)
		if slices.ContainsFunc(servers, func(s client.ServerInfo) bool { return s.Server == owner && s.State == "up" }) {
			break
		}
	}
	if must(t, c.Move("t", "k", owner)); readRow(t, c) != owner {
		t.Error("the region did not go back")
	}
}

func TestRowsOutliveARestartOfEverything(t *testing.T) {
	c, _ := withRow(t)
	all := append([]string{c.Master()}, c.Servers()...)
	for _, server := range all {
		must(t, c.Kill(server))
	}
	for _, server := range all {
		must(t, c.Restart(server))
	}
	must(t, c.Split("t", "k"))
	must(t, c.Merge("t", "k"))
	readRow(t, c)
}

func TestAPausedMasterHoldsUpOnlyChangesOfLayout(t *testing.T) {
	c, _ := withRow(t)
	must(t, c.Pause(c.Master()))
	readRow(t, c)
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := c.Client().Admin().Split(brief, "t", "m"); err == nil {
		t.Error("a paused master split a region")
	}
	must(t, c.Resume(c.Master()))
	must(t, c.Split("t", "m"))
}

func TestMisuseIsRefused(t *testing.T) {
	c, owner := withRow(t)
	must(t, c.Kill(owner))
	_, tooMany := clustertest.New(clustertest.Config{Servers: 65})
	_, badTimeout := clustertest.New(clustertest.Config{SessionTimeout: time.Millisecond})
	errs := []error{tooMany, badTimeout, c.Kill(owner), c.Pause("nobody"), c.Restart("nobody")}
	must(t, c.Close())
	for i, err := range append(errs, c.Restart(owner)) {
		if !errors.Is(err, region.ErrInvalid) {
			t.Errorf("misuse %d: %v", i, err)
		}
	}
}
