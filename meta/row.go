package meta

import (
	"iter"
	"strconv"

	"github.com/rootmeta/rootmeta/internal/route/routerow"
	"github.com/rootmeta/rootmeta/region"
)

// The columns of a row. -ROOT- has no historian family.
const (
	ColumnRegionInfo = routerow.RegionInfo
	ColumnServer     = routerow.Server
	ColumnStartCode  = routerow.StartCode
	ColumnEpoch      = routerow.Epoch
	ColumnOrigin     = "historian:origin"     // the time of creation, and the predecessors
	ColumnAssignment = "historian:assignment" // the time of the latest assignment
)

// Columns yields the info columns of a route's row, in order of name. The row's key already holds
// the table, the start and the id, so info:regioninfo stores the rest: "uid,group,end".
func Columns(r region.Route) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		_ = yield(ColumnEpoch, strconv.FormatUint(r.Epoch, 10)) &&
			yield(ColumnRegionInfo, r.UID+","+r.Group+","+r.End) &&
			yield(ColumnServer, r.Server) &&
			yield(ColumnStartCode, strconv.FormatUint(r.StartCode, 10))
	}
}

// Decode returns the route that a row holds. Its strings share memory with the arguments.
func Decode(key string, columns iter.Seq2[string, string]) (region.Route, error) {
	var fields routerow.Fields
	for name, value := range columns {
		fields.Set(name, value)
	}
	r, ok := fields.Route(key)
	if !ok {
		return region.Route{}, region.Errorf(region.ErrDamaged, "index row %s does not hold a route", RowName(key))
	}
	return r, nil
}
