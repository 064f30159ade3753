package index

import (
	"slices"
	"strconv"
	"strings"

	"github.com/rootmeta/rootmeta/internal/base/tuple"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// decode is [meta.Decode] without the allocations that handing it an iterator costs, which would be
// most of the time of a listing. It leaves any row that is not plainly a route to meta.Decode.
func decode(row rowstore.Row) (region.Route, error) {
	var r region.Route
	var info, startCode, epoch string
	for name, value := range row.Columns {
		switch name {
		case meta.ColumnRegionInfo:
			info = value
		case meta.ColumnServer:
			r.Server = value
		case meta.ColumnStartCode:
			startCode = value
		case meta.ColumnEpoch:
			epoch = value
		}
	}
	var keyOK, infoOK bool
	var startCodeErr, epochErr error
	r.Table, r.Start, r.ID, keyOK = tuple.Decode(row.Key)
	r.UID, info, _ = strings.Cut(info, ",")
	r.Group, r.End, infoOK = strings.Cut(info, ",")
	r.StartCode, startCodeErr = strconv.ParseUint(startCode, 10, 64)
	r.Epoch, epochErr = strconv.ParseUint(epoch, 10, 64)
	if !keyOK || !infoOK || startCodeErr != nil || epochErr != nil {
		return meta.Decode(row.Key, row.Columns)
	}
	if r.Group != "" {
		r.Endpoint = r.Server
	}
	return r, nil
}

// reserve makes room for so many more routes like those that p has, which must be at least one.
func reserve(p *rpc.Packer, more int) {
	m := p.Routes()
	m.Keys = slices.Grow(m.Keys, more*len(m.Keys)/len(m.Ids))
	m.Owner, m.KeyLengths = slices.Grow(m.Owner, more), slices.Grow(m.KeyLengths, 2*more)
	m.Ids, m.Epochs = slices.Grow(m.Ids, more), slices.Grow(m.Epochs, more)
}
