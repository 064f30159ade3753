package master

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestAFailedAutomaticChangeIsLoggedWithItsTable(t *testing.T) {
	var log strings.Builder
	r := &reign{ctx: t.Context(), state: newState(nil), log: slog.New(slog.NewTextHandler(&log, nil))}
	r.automatically("split", func(context.Context) error { return inTable("orders", region.ErrDamaged) })
	if !strings.Contains(log.String(), `msg="an automatic split failed" table=orders`) {
		t.Errorf("logged %q", &log)
	}
}
