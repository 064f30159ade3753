// Package change is the state machine that makes every change of layout. It has no I/O and no clock.
//
// Its caller holds a lock on the change's keys, asks [Change.Next] what to do, does it, and gives
// what came of that to the method that answers the action. It must journal the change before it
// acts in a phase that is [Phase.Journalled].
package change

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// A Kind is what a change or a procedure is for. The names are stored, and shown to users.
type Kind string

// The kinds of change. Procedures have more.
const (
	Create   Kind = "create"
	Drop     Kind = "drop"
	Split    Kind = "split"
	Merge    Kind = "merge"
	Move     Kind = "move"
	Failover Kind = "failover"
	Repair   Kind = "repair"
)

// Retires reports whether a change retires its regions and makes successors.
func (k Kind) Retires() bool { return k == Split || k == Merge }

// A Phase is the step that a change takes next. Each is safe to repeat.
//
//	closing ─▶ placing ─▶ opening ──────────────────▶ publishing ─▶ done
//	journalled            journalled └▶ abandoning ─┘
//	                                    journalled
//
// After a crash a change goes on from the last phase that was journalled. So whoever may have been
// told to open a region is on record, and closes it or is dead before another server is told.
type Phase string

// The phases. A change that creates begins by placing, and any other by closing.
const (
	Closing    Phase = "closing"
	Placing    Phase = "placing"
	opening    Phase = "opening"
	abandoning Phase = "abandoning"
	publishing Phase = "publishing"
	done       Phase = "done"
)

// Journalled reports whether a change must be on record before it takes this step.
func (p Phase) Journalled() bool { return p == Closing || p == opening || p == abandoning }

// MaxReasons bounds how many failures of a change keep their explanation.
const MaxReasons = 32

// A Change replaces some rows of one table's index by others. With nothing to replace it creates,
// with no replacement it drops; otherwise it splits, merges, moves or fails over, at either level.
type Change struct {
	Kind  Kind
	Phase Phase
	// From are the rows as they stand, in order.
	From []region.Route
	// To are the rows to be, in order. Until they are placed, each is only a [Placement].
	To []region.Route
	// Predecessors are the regions that those of To were split or merged from.
	Predecessors []region.Route
	// Failed are the assignments that did not open. Their regions are published with no server,
	// so that a change always ends, and are tried again from there.
	Failed []region.Route
	// Reasons says why some of them failed, by the region's hash.
	Reasons map[string]string
}

// Placement returns a region's route to be. The server is only preferred, and may be empty.
func Placement(r region.Region, group, server string) region.Route {
	return region.Route{Region: r, Group: group, Server: server}
}

// Next returns what to do, or nil when the change is done.
func (c Change) Next() Action {
	switch c.Phase {
	case Closing:
		return Close{c.From, c.closeReason()}
	case Placing:
		return Place{c.To}
	case opening:
		return Open{c.To, c.Predecessors}
	case abandoning:
		return Close{c.Failed, wire.Close_REASON_MOVING}
	case publishing:
		return Publish{c.edits()}
	case done:
	}
	return nil
}

// Closed says that no server can serve the routes.
func (c Change) Closed() Change {
	// Epochs are drawn only now, so that they outrank whatever the old owners held.
	if c.Phase == Closing && len(c.To) > 0 {
		c.Phase = Placing
	} else {
		c.Phase = publishing
	}
	return c
}

// Placed takes routes that each have a fresh epoch, and no server where the group has none.
func (c Change) Placed(routes []region.Route) Change {
	c.Phase, c.To = opening, routes
	return c
}

// Opened says that each region has opened, or has failed to. The failures say why, by index: with empty
// text if the server died. spareEpochs is the first of as many fresh epochs.
func (c Change) Opened(failures map[int]string, spareEpochs uint64) Change {
	if len(failures) == 0 {
		c.Phase = publishing
		return c
	}
	c.Phase, c.To, c.Reasons = abandoning, slices.Clone(c.To), map[string]string{}
	for n, i := range slices.Sorted(maps.Keys(failures)) {
		tried := c.To[i]
		c.Failed = append(c.Failed, tried)
		c.To[i] = region.Route{Region: tried.Region, Group: tried.Group, Epoch: spareEpochs + uint64(n)}
		if why := failures[i]; why != "" && len(c.Reasons) < MaxReasons {
			c.Reasons[tried.Hash()] = why
		}
	}
	return c
}

// Published says that the rows are written.
func (c Change) Published() Change {
	c.Phase = done
	return c
}

// Withheld says that new regions were not fit to be seen, and must be placed afresh.
func (c Change) Withheld() Change {
	c = Change{Kind: c.Kind, Phase: Closing, From: c.To}
	for _, r := range c.From {
		c.To = append(c.To, Placement(r.Region, r.Group, ""))
	}
	return c
}

func (c Change) closeReason() wire.Close_Reason {
	switch {
	case c.Kind.Retires():
		return wire.Close_REASON_RETIRING
	case c.Kind == Drop:
		return wire.Close_REASON_DROPPED
	default:
		return wire.Close_REASON_MOVING
	}
}

// edits orders the row writes so that a reader never finds a hole. A split writes the right
// daughter before the left, whose row hides the parent's; a merge deletes the right row last.
// The rows that start at the same key come together, and so change at once.
func (c Change) edits() []RowEdit {
	edits := make([]RowEdit, 0, len(c.To))
	for _, r := range c.To {
		edits = append(edits, RowEdit{Route: r})
	}
	if c.Kind.Retires() {
		slices.Reverse(edits)
	}
	if c.Kind.Retires() || c.Kind == Drop {
		for _, r := range c.From {
			edits = append(edits, RowEdit{Route: r, Delete: true})
		}
	}
	return edits
}

// Check refuses a change whose rows no index would take. A row's key is longer than the boundary that it holds.
func (c Change) Check() error {
	if !c.Kind.Retires() {
		return nil
	}
	for _, r := range c.To {
		index, _ := root.Above(r.Table)
		if slices.ContainsFunc(c.From, func(old region.Route) bool { return old.Start == r.Start }) {
			continue
		}
		if err := cmp.Or(region.CheckKey(r.Table, r.Start), region.CheckKey(index, meta.Key(r.Region))); err != nil {
			return region.Errorf(region.ErrInvalid, "%s cannot be cut there, as the row in %s would not fit: %v", r.Table, index, err)
		}
	}
	return nil
}

// Subjects returns the routes whose keys the change is about.
func (c Change) Subjects() []region.Route {
	if len(c.To) > 0 {
		return c.To
	}
	return c.From
}

// Reserved returns the rows that a journalled change counts on the index to have, or will write there.
func (c Change) Reserved() []region.Route {
	if c.Phase == opening || c.Phase == abandoning {
		return c.To
	}
	return c.From
}

// Encode returns the change as it is journalled: as nothing, if it is done.
func (c Change) Encode() *wire.ChangeRecord {
	if c.Next() == nil {
		return nil
	}
	return &wire.ChangeRecord{
		Kind: string(c.Kind), Phase: string(c.Phase), Reasons: c.Reasons,
		From: rpc.Pack(c.From), To: rpc.Pack(c.To), Predecessors: rpc.Pack(c.Predecessors), Failed: rpc.Pack(c.Failed),
	}
}

// Decode undoes [Change.Encode].
func Decode(m *wire.ChangeRecord) (Change, error) {
	c := Change{Kind: Kind(m.GetKind()), Phase: Phase(m.GetPhase()), Reasons: m.GetReasons()}
	var errs [4]error
	c.From, errs[0] = rpc.Unpack(m.GetFrom())
	c.To, errs[1] = rpc.Unpack(m.GetTo())
	c.Predecessors, errs[2] = rpc.Unpack(m.GetPredecessors())
	c.Failed, errs[3] = rpc.Unpack(m.GetFailed())
	return c, errors.Join(errs[:]...)
}
