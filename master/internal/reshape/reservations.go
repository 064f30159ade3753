package reshape

import (
	"cmp"
	"slices"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// Reservations are what procedures in flight count on in a table. A repair must leave them true.
type Reservations struct {
	// Rows are those that procedures have read, or will write themselves.
	Rows []region.Route
	// Made is the keys that should have regions by now: a table that is being made gets the rest from its procedure.
	Made region.Range
	// Seal is the one that the table's regions need. Any other is a stale one, whose removal was lost.
	Seal string
}

// NoKeys is the [Reservations.Made] of a table that has no region yet.
var NoKeys = region.Range{Start: "\x00", End: "\x00"}

// ReservationsOn gathers the reservations of a table's procedures.
func (ps *Procedures) ReservationsOn(table string) (all Reservations) {
	for _, record := range ps.state.Procedures.All() {
		if record.GetTable() != table {
			continue
		}
		p, kind, _ := ps.decode(record) // The term began by reading them all.
		own := Reservations{Rows: p.Change.Reserved()}
		if kind.Reserve != nil {
			kind.Reserve(p, &own)
		}
		all = Reservations{Rows: append(all.Rows, own.Rows...), Made: all.Made.Intersect(own.Made), Seal: cmp.Or(all.Seal, own.Seal)}
	}
	return all
}

// Assigning reports whether a journalled change is about to add a row to a listing of some servers' rows.
func (ps *Procedures) Assigning(l systable.Listing) bool {
	listed := func(o *wire.Routes_Owner) bool { return slices.Contains(l.StartCodes, o.GetStartCode()) }
	for _, p := range ps.state.Procedures.All() {
		if above, _ := root.Above(p.GetTable()); above == l.Index && slices.ContainsFunc(p.GetChange().GetTo().GetOwners(), listed) {
			return true
		}
	}
	return false
}
