package change

import (
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// An Action is what a change wants done.
type Action interface{ isAction() }

type (
	// Close is answered by [Closed], once each owner has confirmed, or is dead and its lease has run out.
	Close struct {
		Routes []region.Route
		Reason wire.Close_Reason
	}
	// Place is answered by [Placed].
	Place struct{ Placements []region.Route }
	// Open is answered by [Opened].
	Open struct{ Routes, Predecessors []region.Route }
	// Publish is answered by [Published] or [Withheld]. The edits are made in order; neighbours in one
	// region of the index, atomically.
	Publish struct{ Edits []RowEdit }
)

func (Close) isAction()   {}
func (Place) isAction()   {}
func (Open) isAction()    {}
func (Publish) isAction() {}

// A RowEdit puts or deletes a route's row.
type RowEdit struct {
	Route  region.Route
	Delete bool
}

// An Event is what came of an [Action].
type Event interface{ isEvent() }

type (
	// Closed says that no server can serve the routes.
	Closed struct{}
	// Placed has a fresh epoch in each route, and no server where the group has none.
	Placed struct{ Routes []region.Route }
	// Opened says that each region has opened, or has failed to.
	Opened struct {
		// Failures says, by index, why a region did not open. It is empty text if the server died.
		Failures map[int]string
		// SpareEpochs is the first of as many fresh epochs.
		SpareEpochs uint64
	}
	// Published says that the rows are written.
	Published struct{}
	// Withheld says that new regions were not fit to be seen, and must be placed afresh.
	Withheld struct{}
)

func (Closed) isEvent()    {}
func (Placed) isEvent()    {}
func (Opened) isEvent()    {}
func (Published) isEvent() {}
func (Withheld) isEvent()  {}
