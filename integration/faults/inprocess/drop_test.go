package inprocess

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/region"
)

func TestAClientForgetsTheRoutesOfATableThatItDrops(t *testing.T) {
	t.Parallel()
	c, ctx := harness.Standalone(t, node.Config{Servers: 1}), t.Context()
	must(t, c.Admin().CreateTable(ctx, "t", client.TableSpec{}))
	_, err := c.Table("t").Locate(ctx, "k")
	must(t, err)
	must(t, c.Admin().DropTable(ctx, "t"))
	if route, err := c.Table("t").Locate(ctx, "k"); !errors.Is(err, region.ErrNoTable) {
		t.Errorf("after the drop, Locate = %v, %v", route, err)
	}
}
