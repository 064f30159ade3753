package index

import (
	"slices"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/routerow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func decode(row rows.Row) (region.Route, error) {
	var fields routerow.Fields
	for name, value := range row.Columns {
		fields.Set(name, value)
	}
	if r, ok := fields.Route(row.Key); ok {
		return r, nil
	}
	return meta.Decode(row.Key, row.Columns) // for its error
}

// reserve makes room for so many more routes like those that p has, which must be at least one.
func reserve(p *rpc.Packer, more int) {
	m := p.Routes()
	m.Keys = slices.Grow(m.Keys, more*len(m.Keys)/len(m.Ids))
	m.Owner, m.KeyLengths = slices.Grow(m.Owner, more), slices.Grow(m.KeyLengths, 2*more)
	m.Ids, m.Epochs = slices.Grow(m.Ids, more), slices.Grow(m.Epochs, more)
}
