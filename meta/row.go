package meta

import (
	"iter"
	"strconv"
	"strings"

	"github.com/rootmeta/rootmeta/internal/base/tuple"
	"github.com/rootmeta/rootmeta/region"
)

// The columns of a row. -ROOT- has no historian family.
const (
	ColumnRegionInfo = "info:regioninfo"
	ColumnServer     = "info:server"
	ColumnStartCode  = "info:serverstartcode"
	ColumnEpoch      = "info:epoch"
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
	var info, server, startCode, epoch string
	for name, value := range columns {
		switch name {
		case ColumnRegionInfo:
			info = value
		case ColumnServer:
			server = value
		case ColumnStartCode:
			startCode = value
		case ColumnEpoch:
			epoch = value
		}
	}
	r := region.Route{Server: server}
	var keyOK, infoOK bool
	var startCodeErr, epochErr error
	r.Table, r.Start, r.ID, keyOK = tuple.Decode(key)
	r.UID, info, _ = strings.Cut(info, ",")
	r.Group, r.End, infoOK = strings.Cut(info, ",")
	r.StartCode, startCodeErr = strconv.ParseUint(startCode, 10, 64)
	r.Epoch, epochErr = strconv.ParseUint(epoch, 10, 64)
	if !keyOK || !infoOK || startCodeErr != nil || epochErr != nil {
		return region.Route{}, region.Errorf(region.ErrDamaged, "index row %s does not hold a route", RowName(key))
	}
	if r.Group != "" {
		r.Endpoint = r.Server
	}
	return r, nil
}
