package clustertest_test

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/clustertest"
	"github.com/rootmeta/rootmeta/region"
)

func TestTheMasterIsAskedToInspectThroughAView(t *testing.T) {
	g := newGroup(t, clustertest.Config{}, "a:1")
	ctx := t.Context()
	g.must(g.admin.CreateTable(ctx, rooms, client.TableSpec{Group: rooms}), g.admin.CreateView(ctx, "some", rooms, region.Prefix("k")))
	if got, err := g.admin.Inspect(ctx, "some", "k"); err != nil || got.Route.Table != rooms || got.Route.Server != "a:1" {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := g.admin.Inspect(ctx, "some", "z"); !errors.Is(err, region.ErrInvalid) {
		t.Errorf("a key outside the view: %v", err)
	}
}
