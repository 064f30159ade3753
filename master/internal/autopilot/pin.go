package autopilot

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/planner"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

const maxPins = 1024

// Pin keeps some keys of a table in a place, and moves them there. It replaces a pin of the very same keys.
func (b *Balancer) Pin(ctx context.Context, name string, req *wire.PinRequest) error {
	table, err := b.tables.Table(ctx, name)
	if err != nil {
		return err
	}
	keys := rpc.Range(req.GetRange())
	pin := &wire.Pin{Table: name, Group: table.Group, Range: rpc.WireRange(keys), Server: req.GetServer(), Zone: req.GetZone(), Alone: req.GetAlone()}
	if err := b.checkPin(table.UID, pin); err != nil {
		return err
	}
	for _, boundary := range []string{keys.Start, keys.End} {
		if boundary != "" {
			if err := b.procedures.EnsureBoundary(ctx, name, boundary); err != nil {
				return err
			}
		}
	}
	if err := b.putPin(ctx, table.UID, pin); err != nil {
		return err
	}
	return b.keepRulesOf(ctx, table.Group)
}

func (b *Balancer) checkPin(uid string, pin *wire.Pin) error {
	there := func(s servers.Snapshot) bool {
		return s.Group == pin.GetGroup() && !s.Draining && (s.Name == pin.GetServer() || pin.GetZone() != "" && s.Zone == pin.GetZone())
	}
	if !slices.ContainsFunc(b.roster.Live(), there) {
		return region.Errorf(region.ErrInvalid, "%s has no live server of %s that is not draining; `rootmeta status` lists them",
			planner.Pin{Server: pin.GetServer(), Zone: pin.GetZone()}.Place(), wording.Group(pin.GetGroup()))
	}
	keys, pins := rpc.Range(pin.GetRange()), 0
	for key, other := range b.state.Pins.All() {
		theirs := rpc.Range(other.GetRange())
		if pins++; strings.HasPrefix(key, state.TableKey(uid)) && theirs != keys && theirs.Overlaps(keys) {
			return region.Errorf(region.ErrConflict, "%s of %s is pinned already; `rootmeta unpin` it first", wording.Range(pin.GetTable(), theirs), pin.GetTable())
		}
	}
	if pins >= maxPins {
		return region.Errorf(region.ErrInvalid, "the cluster has its limit of %d pins", maxPins)
	}
	return nil
}

// putPin holds the table's name, so that the pin neither outlasts a drop nor races another.
func (b *Balancer) putPin(ctx context.Context, uid string, pin *wire.Pin) error {
	release, err := b.locks.Acquire(ctx, keylock.OnName(pin.GetTable()))
	if err != nil {
		return err
	}
	defer release()
	if table, err := b.tables.Table(ctx, pin.GetTable()); err != nil || table.UID != uid {
		return cmp.Or(err, region.Errorf(region.ErrNoTable, "%s was dropped meanwhile", pin.GetTable()))
	}
	if err := b.checkPin(uid, pin); err != nil {
		return err
	}
	key := state.TableKey(uid) + string(pin.GetRange().GetStart())
	old, _ := b.state.Pins.Get(key)
	job.Of(ctx).Update(func(status *wire.Job) { status.Changed = !proto.Equal(old, pin) })
	return b.state.Commit(b.state.Pins.Put(key, pin))
}

// Unpin removes the pins that overlap some keys of a table.
func (b *Balancer) Unpin(ctx context.Context, name string, keys region.Range) error {
	table, err := b.tables.Table(ctx, name)
	if err != nil {
		return err
	}
	var edits []state.Edit
	for key, pin := range b.state.Pins.Scan(state.TableKey(table.UID), "") {
		if rpc.Range(pin.GetRange()).Overlaps(keys) {
			edits = append(edits, b.state.Pins.Delete(key))
		}
	}
	job.Of(ctx).Update(func(status *wire.Job) { status.Changed = len(edits) > 0 })
	return b.state.Commit(edits...)
}
