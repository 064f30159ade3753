package savepoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// masterPatience is how long a savepoint waits for a master, which it can do without.
const masterPatience = time.Second

// askMaster notes which cluster this is, and its pins. It leaves out what the caller cannot or may not learn.
func (w *writer) askMaster(ctx context.Context) error {
	brief, cancel := context.WithTimeout(ctx, 2*masterPatience)
	defer cancel()
	if cluster, err := identify(brief, w.client); err == nil {
		pins, err := session.CallMaster(brief, w.client.Session(), "list pins", wire.AdminClient.Pins, &wire.PinsRequest{})
		w.metadata.Cluster, w.pins, w.metadata.WithPins = cluster, pins.GetPins(), err == nil
	}
	return ctx.Err()
}

// saveTuning notes a table's settings and pins, and which of its boundaries are automatic. If no master says, none is.
func (w *writer) saveTuning(ctx context.Context, t *Table) error {
	s := w.client.Session()
	info, err := session.ReadGateway(ctx, s, "describe "+t.Name, wire.GatewayClient.Describe, &wire.DescribeRequest{Table: t.Name, Settings: true})
	if info.GetSettings() != nil {
		t.Settings = catalog.SettingsColumns(info.GetSettings())
	}
	for _, pin := range w.pins {
		if keys := pin.GetRange(); pin.GetTable() == t.Name {
			t.Pins = append(t.Pins, Pin{Key(keys.GetStart()), Key(keys.GetEnd()), pin.GetServer(), pin.GetZone(), pin.GetAlone()})
		}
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

func identify(ctx context.Context, c *client.Client) (cluster string, err error) {
	reply, err := session.CallBulk(ctx, c.Session(), "identify the cluster", wire.BulkClient.Identify, &wire.IdentifyRequest{})
	return reply.GetCluster(), err
}

// restorePins goes on past a pin that cannot be kept here, and names it: the rows are restored already.
func (r *restore) restorePins(ctx context.Context) error {
	for _, t := range r.Tables {
		for _, pin := range t.Pins() {
			keys := region.Range{Start: string(pin.From), End: string(pin.To)}
			request := &wire.PinRequest{RequestId: rand.Text(), Table: t.Name, Range: rpc.WireRange(keys), Server: pin.Server, Zone: pin.Zone, Alone: pin.Alone}
			err := r.run(ctx, t.Name, session.Bind(wire.NewAdminClient, wire.AdminClient.Pin, request))
			if errors.Is(err, region.ErrInvalid) || errors.Is(err, region.ErrDenied) {
				r.leaveOut("the pin of %s from %q to %q on %s: %v", t.Name, keys.Start, keys.End, cmp.Or(pin.Server, pin.Zone), err)
			} else if err != nil {
				return fmt.Errorf("%s is restored, but not its pins: %w", t.Name, err)
			}
		}
	}
	return nil
}
