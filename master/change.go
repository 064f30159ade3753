package master

import (
	"maps"
	"slices"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A kind is what a procedure or a change is for. The names are stored, and shown to users.
type kind string

const (
	kindCreate   kind = "create"
	kindDrop     kind = "drop"
	kindSplit    kind = "split"
	kindMerge    kind = "merge"
	kindMove     kind = "move"
	kindFailover kind = "failover"
	kindCatalog  kind = "catalog"
	kindRestore  kind = "restore"
	kindReveal   kind = "reveal"
	kindMigrate  kind = "migrate"
	kindRepair   kind = "repair"
)

// reshapes reports whether a change retires its regions and makes successors.
func (k kind) reshapes() bool { return k == kindSplit || k == kindMerge }

// A phase is the step that a change takes next. Each is safe to repeat.
//
//	closing ─▶ placing ─▶ opening ──────────────────▶ publishing ─▶ done
//	journalled            journalled └▶ abandoning ─┘
//	                                    journalled
//
// After a crash a change goes on from the last phase that was journalled. So whoever may have been
// told to open a region is on record, and closes it or is dead before another server is told.
type phase string

const (
	closing    phase = "closing"
	placing    phase = "placing"
	opening    phase = "opening"
	abandoning phase = "abandoning"
	publishing phase = "publishing"
	done       phase = "done"
)

func (p phase) journalled() bool { return p == closing || p == opening || p == abandoning }

// mostReasons bounds how many failures of a change, or of a table, keep their explanation.
const mostReasons = 32

// A change replaces some rows of one table's index by others. With nothing to replace it creates,
// with no replacement it drops; otherwise it splits, merges, moves or fails over, at either level.
// It is a value with no I/O and no clock: next says what to do, and after takes what came of it.
type change struct {
	kind  kind
	phase phase
	// from are the rows as they stand, in order.
	from []region.Route
	// to are the rows to be, in order. Until they are placed, a server in one is only a wish.
	to []region.Route
	// predecessors are the regions that those of to were split or merged from.
	predecessors []region.Route
	// failed are the assignments that did not open. Their regions are published with no server,
	// so that a change always ends, and are tried again from there.
	failed  []region.Route
	reasons map[string]string
}

// An action is what a change wants done. The comment on each names the event that answers it.
type action interface{ isAction() }

type (
	// closeRegions: closed, once each owner has confirmed, or is dead and its lease has run out.
	closeRegions struct {
		routes []region.Route
		reason wire.Close_Reason
	}
	// placeRegions: placed.
	placeRegions struct{ wishes []region.Route }
	// openRegions: opened.
	openRegions struct{ routes, predecessors []region.Route }
	// editRows: edited, or unsealed. The edits are made in order; neighbours in one index region, atomically.
	editRows struct{ edits []rowEdit }
)

func (closeRegions) isAction() {}
func (placeRegions) isAction() {}
func (openRegions) isAction()  {}
func (editRows) isAction()     {}

type rowEdit struct {
	route  region.Route
	delete bool
}

type event interface{ isEvent() }

type (
	closed struct{}
	// placed has a fresh epoch in each route, and no server where the group has none.
	placed struct{ routes []region.Route }
	opened struct {
		// failures says, by index, why a region did not open. It is empty text if the server died.
		failures map[int]string
		// spareEpochs is the first of as many fresh epochs.
		spareEpochs uint64
	}
	edited struct{}
	// unsealed says that new regions had to be sealed before their rows were written, and were not.
	unsealed struct{}
)

func (closed) isEvent()   {}
func (placed) isEvent()   {}
func (opened) isEvent()   {}
func (edited) isEvent()   {}
func (unsealed) isEvent() {}

// next returns what to do, or nil when the change is done.
func (c change) next() action {
	switch c.phase {
	case closing:
		return closeRegions{c.from, c.closeReason()}
	case placing:
		return placeRegions{c.to}
	case opening:
		return openRegions{c.to, c.predecessors}
	case abandoning:
		return closeRegions{c.failed, wire.Close_REASON_MOVING}
	case publishing:
		return editRows{c.edits()}
	case done:
	}
	return nil
}

// after returns the change as it stands once the action from next has ended in e.
func (c change) after(e event) change {
	switch e := e.(type) {
	case closed:
		// Epochs are drawn only now, so that they outrank whatever the old owners held.
		if c.phase == closing && len(c.to) > 0 {
			c.phase = placing
		} else {
			c.phase = publishing
		}
	case placed:
		c.phase, c.to = opening, e.routes
	case opened:
		c.phase = publishing
		if len(e.failures) > 0 {
			c = c.abandon(e)
		}
	case edited:
		c.phase = done
	case unsealed:
		c = change{kind: c.kind, phase: closing, from: c.to}
		for _, r := range c.from {
			c.to = append(c.to, wish(r.Region, r.Group, ""))
		}
	}
	return c
}

func (c change) abandon(e opened) change {
	c.phase, c.to, c.reasons = abandoning, slices.Clone(c.to), map[string]string{}
	for n, i := range slices.Sorted(maps.Keys(e.failures)) {
		tried := c.to[i]
		c.failed = append(c.failed, tried)
		c.to[i] = region.Route{Region: tried.Region, Group: tried.Group, Epoch: e.spareEpochs + uint64(n)}
		if why := e.failures[i]; why != "" && len(c.reasons) < mostReasons {
			c.reasons[tried.Hash()] = why
		}
	}
	return c
}

func (c change) closeReason() wire.Close_Reason {
	switch {
	case c.kind.reshapes():
		return wire.Close_REASON_RETIRING
	case c.kind == kindDrop:
		return wire.Close_REASON_DROPPED
	default:
		return wire.Close_REASON_MOVING
	}
}

// edits orders the row writes so that a reader never finds a hole. A split writes the right
// daughter before the left, whose row hides the parent's; a merge deletes the right row last.
// The rows that start at the same key come together, and so change at once.
func (c change) edits() []rowEdit {
	edits := make([]rowEdit, 0, len(c.to))
	for _, r := range c.to {
		edits = append(edits, rowEdit{route: r})
	}
	if c.kind.reshapes() {
		slices.Reverse(edits)
	}
	if c.kind.reshapes() || c.kind == kindDrop {
		for _, r := range c.from {
			edits = append(edits, rowEdit{route: r, delete: true})
		}
	}
	return edits
}

// subjects returns the routes whose keys the change is about.
func (c change) subjects() []region.Route {
	if len(c.to) > 0 {
		return c.to
	}
	return c.from
}
