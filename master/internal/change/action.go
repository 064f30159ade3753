package change

import (
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// An Action is what a change wants done. The method that answers it returns the change as it then stands.
type Action interface{ isAction() }

type (
	// Close is answered by [Change.Closed], once each owner has confirmed, or is dead and its lease has run out.
	Close struct {
		Routes []region.Route
		Reason wire.Close_Reason
	}
	// Place is answered by [Change.Placed].
	Place struct{ Placements []region.Route }
	// Open is answered by [Change.Opened].
	Open struct{ Routes, Predecessors []region.Route }
	// Publish is answered by [Change.Published] or [Change.Withheld]. The edits are made in order; neighbours in one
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
