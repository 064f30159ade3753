package main

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/clustertest"
)

func TestRanksSurviveASplitAKillAndAPause(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster := clustertest.Start(t, clustertest.Config{Servers: 1, SessionTimeout: time.Second})
	first, err := cluster.StartObjects(handlers...)
	must(err)
	second, err := cluster.StartObjects(handlers...)
	must(err)
	ctx, c := t.Context(), cluster.Client()
	for i, fault := range []func() error{
		func() error { return cluster.Split("leaderboard", "chess") },
		func() error { return cluster.Kill(first) },
		func() error { return errors.Join(cluster.Restart(first), cluster.Pause(second)) },
		func() error { return cluster.Resume(second) },
	} {
		_, err := Submit.Call(ctx, c, "chess", Score{Player: fmt.Sprint("p", i%3), Points: uint64(5 * (i + 1))})
		must(errors.Join(err, fault()))
	}
	scores, err := Top.Call(ctx, c, "chess", 5)
	if want := []Score{{"p0", 20}, {"p2", 15}, {"p1", 10}}; err != nil || !slices.Equal(scores, want) {
		t.Errorf("got %v, %v; want %v", scores, err, want)
	}
}
