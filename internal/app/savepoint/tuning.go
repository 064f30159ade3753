package savepoint

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// masterPatience is how long a savepoint waits for a master, which it can do without.
const masterPatience = time.Second

// saveTuning notes a table's settings, and which of its boundaries are automatic. If no master says, none is.
func (w *writer) saveTuning(ctx context.Context, t *Table) error {
	s := w.client.Session()
	info, err := session.ReadGateway(ctx, s, "describe "+t.Name, wire.GatewayClient.Describe, &wire.DescribeRequest{Table: t.Name, Settings: true})
	if info.GetSettings() != nil {
		t.Settings = catalog.SettingsColumns(info.GetSettings())
	}
	for request := (&wire.BoundariesRequest{Table: t.Name}); len(t.Regions) > 1 && !w.masterless; {
		brief, cancel := context.WithTimeout(ctx, masterPatience)
		page, unanswered := session.CallMaster(brief, s, "list boundaries", wire.AdminClient.Boundaries, request)
		cancel()
		w.masterless = errors.Is(unanswered, region.ErrUnavailable)
		for _, key := range page.GetKeys() {
			if i, found := slices.BinarySearchFunc(t.Regions, Key(key), func(r Region, key Key) int { return cmp.Compare(r.Start, key) }); found {
				t.Regions[i].Automatic = true
			}
		}
		if request.Resume = page.GetResume(); len(request.GetResume()) == 0 {
			break
		}
	}
	return err
}
