// Package routerow decodes a row of an index one column at a time. It is what meta.Decode does,
// without the allocations of an iterator, which would be most of the time of a listing.
package routerow

import (
	"strconv"
	"strings"

	"github.com/rootmeta/rootmeta/internal/base/tuple"
	"github.com/rootmeta/rootmeta/region"
)

// The columns that hold a route.
const (
	RegionInfo = "info:regioninfo"
	Server     = "info:server"
	StartCode  = "info:serverstartcode"
	Epoch      = "info:epoch"
)

// Fields are the columns seen so far.
type Fields struct{ info, server, startCode, epoch string }

// Set notes a column, if it is one of a route's.
func (f *Fields) Set(name, value string) {
	switch name {
	case RegionInfo:
		f.info = value
	case Server:
		f.server = value
	case StartCode:
		f.startCode = value
	case Epoch:
		f.epoch = value
	}
}

// StartCode returns the start code of the row's server, if it holds one.
func (f *Fields) StartCode() (code uint64, ok bool) {
	code, err := strconv.ParseUint(f.startCode, 10, 64)
	return code, err == nil
}

// Route returns the route of the row at key, if it holds one.
func (f *Fields) Route(key string) (r region.Route, ok bool) {
	var keyOK, infoOK, startCodeOK bool
	var epochErr error
	var rest string
	r.Table, r.Start, r.ID, keyOK = tuple.Decode(key)
	r.UID, rest, _ = strings.Cut(f.info, ",")
	r.Group, r.End, infoOK = strings.Cut(rest, ",")
	r.StartCode, startCodeOK = f.StartCode()
	r.Epoch, epochErr = strconv.ParseUint(f.epoch, 10, 64)
	if r.Server = f.server; r.Group != "" {
		r.Endpoint = r.Server
	}
	return r, keyOK && infoOK && startCodeOK && epochErr == nil
}
