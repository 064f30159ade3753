package index

import (
	"cmp"
	"context"
	"strings"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// maxFieldBytes bounds each part of a row, so that none can reach the limit on a row and be
// refused while the rest of its edit is carried out.
const maxFieldBytes = region.MaxRowBytes / 4

func (s *service) Edit(ctx context.Context, request *wire.EditRequest) (*wire.EditResponse, error) {
	if err := checkTarget(request.GetTarget()); err != nil {
		return nil, err
	}
	batch, err := editBatch(request)
	if err != nil {
		return nil, err
	}
	if err := s.rows.Write(ctx, request.GetTarget(), request.GetMark(), batch); err != nil {
		return nil, err
	}
	return &wire.EditResponse{}, nil
}

// editBatch puts the deletes first, so a row that is both deleted and put is there afterwards.
func editBatch(request *wire.EditRequest) (*rows.Batch, error) {
	index := request.GetTarget().GetTable()
	puts, err := unpack(index, request.GetPut())
	if err != nil {
		return nil, err
	}
	deletes, err := unpack(index, request.GetDelete())
	if err != nil {
		return nil, err
	}
	origin, assignment := request.GetOrigin(), request.GetAssignment()
	if n := max(len(origin), len(assignment)); n > maxFieldBytes {
		return nil, region.Errorf(region.ErrInvalid, "a historian column is %d bytes long; the limit is %d", n, maxFieldBytes)
	}
	const usualRowBytes = 224 // besides its keys and its history
	batch := &rows.Batch{}
	batch.Grow(len(request.GetPut().GetKeys()) + len(puts)*(usualRowBytes+len(origin)+len(assignment)))
	for _, r := range deletes {
		batch.Delete(meta.Key(r.Region))
	}
	PutRoutes(batch, index, puts, origin, assignment)
	return batch, nil
}

// PutRoutes adds the rows of routes to a batch for an index. Without an origin, a row keeps its own.
func PutRoutes(batch *rows.Batch, index string, routes []region.Route, origin, assignment string) {
	var columns []rows.Column
	if index != region.RootTable {
		columns = append(columns, rows.Column{Name: meta.ColumnAssignment, Value: assignment})
		if origin != "" {
			columns = append(columns, rows.Column{Name: meta.ColumnOrigin, Value: origin})
		}
	}
	historian := len(columns)
	for _, r := range routes {
		columns = columns[:historian]
		for name, value := range meta.Columns(r) {
			columns = append(columns, rows.Column{Name: name, Value: value})
		}
		batch.Put(meta.Key(r.Region), columns)
	}
}

// unpack returns routes that belong in an index, and that will read back as they were written.
func unpack(index string, m *wire.Routes) ([]region.Route, error) {
	for _, o := range m.GetOwners() {
		if err := region.CheckTable(o.GetTable()); err != nil {
			return nil, err
		}
		if above, _ := root.Above(o.GetTable()); above != index {
			return nil, region.Errorf(region.ErrInvalid, "%s holds no routes of %s", index, o.GetTable())
		}
		if strings.Contains(o.GetUid(), ",") || strings.Contains(o.GetGroup(), ",") || len(o.GetUid())+len(o.GetGroup())+len(o.GetServer()) > maxFieldBytes {
			return nil, region.Errorf(region.ErrInvalid, "a route of %s has a uid, group or server that a row cannot hold", o.GetTable())
		}
	}
	routes, err := rpc.Unpack(m)
	for _, r := range routes {
		if err := cmp.Or(region.CheckKey(r.Table, r.Start), region.CheckKey(r.Table, r.End)); err != nil {
			return nil, err
		}
	}
	return routes, err
}
