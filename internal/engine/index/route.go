package index

import (
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/route/routerow"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func decode(row rows.Row) (region.Route, error) {
	var fields routerow.Fields
	readFields(row, &fields)
	return decodeFields(row, &fields)
}

func readFields(row rows.Row, fields *routerow.Fields) {
	for name, value := range row.Columns {
		fields.Set(name, value)
	}
}

func decodeFields(row rows.Row, fields *routerow.Fields) (region.Route, error) {
	if r, ok := fields.Route(row.Key); ok {
		return r, nil
	}
	return meta.Decode(row.Key, row.Columns) // for its error
}
