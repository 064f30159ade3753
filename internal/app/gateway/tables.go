package gateway

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store/groups"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

const (
	pageEntries = 256 // A view has four keys, so this keeps a page within a message.
	maxCounts   = 8   // in flight
)

func (s *service) Describe(ctx context.Context, request *wire.DescribeRequest) (*wire.TableInfo, error) {
	info, err := catalog.Resolve(request.GetTable(), s.getter(ctx))
	if err == nil {
		err = s.noteKinds(ctx, info)
	}
	if err == nil && request.GetCount() {
		err = s.count(ctx, info)
	}
	if err == nil && request.GetSettings() {
		err = s.noteSettings(ctx, info)
	}
	return info, err
}

func (s *service) noteSettings(ctx context.Context, info *wire.TableInfo) error {
	if region.IsSystem(info.GetName()) {
		return nil
	}
	row, err := s.Client.Table(region.CatalogTable).Get(ctx, catalog.SettingsKey(info.GetUid()))
	if err == nil {
		info.Settings, err = catalog.DecodeSettings(row.Columns)
	} else if errors.Is(err, region.ErrNoRow) {
		return nil
	}
	return err
}

func (s *service) Tables(ctx context.Context, request *wire.TablesRequest) (*wire.TablesResponse, error) {
	if n := len(request.GetAfter()); n > region.MaxTableNameBytes {
		return nil, region.Errorf(region.ErrInvalid, "the name to list after has %d bytes; the limit is %d", n, region.MaxTableNameBytes)
	}
	reply, get := &wire.TablesResponse{}, s.getter(ctx)
	if request.GetSystem() && request.GetAfter() == "" {
		for _, r := range root.Bootstrap() {
			info, err := catalog.Resolve(r.Table, get)
			if err != nil {
				return nil, err
			}
			reply.Tables = append(reply.Tables, info)
		}
	}
	read := 0
	for row, err := range s.Client.Table(region.CatalogTable).Scan(ctx, catalog.Entries(request.GetAfter()), client.Limit(pageEntries)) {
		if err != nil {
			return nil, err
		}
		entry, err := catalog.Decode(row.Key, row.Columns)
		if err != nil {
			return nil, err
		}
		if read++; read == pageEntries {
			reply.Resume = entry.Name
		}
		if !entry.Visible() {
			continue
		}
		info, err := catalog.Describe(entry, get)
		if err != nil {
			return nil, err
		}
		reply.Tables = append(reply.Tables, info)
	}
	if err := s.noteKinds(ctx, reply.GetTables()...); err != nil {
		return nil, err
	}
	if !request.GetCount() {
		return reply, nil
	}
	counts, ctx := errgroup.WithContext(ctx)
	counts.SetLimit(maxCounts)
	for _, info := range reply.GetTables() {
		counts.Go(func() error { return s.count(ctx, info) })
	}
	return reply, counts.Wait()
}

// noteKinds says of each table in a group whether that is one of row-store servers.
func (s *service) noteKinds(ctx context.Context, tables ...*wire.TableInfo) (err error) {
	kinds := map[string]bool{"": false}
	for _, info := range tables {
		group := info.GetGroup()
		if _, known := kinds[group]; !known {
			if kinds[group], err = groups.RowStore(ctx, s.Store, group); err != nil {
				return err
			}
		}
		info.RowStore = kinds[group]
	}
	return nil
}

// getter reads each entry at most once, since many views may share a base.
func (s *service) getter(ctx context.Context) catalog.Getter {
	rows := catalog.RowGetter(func(key string) (map[string]string, uint64, error) {
		row, err := s.Client.Table(region.CatalogTable).Get(ctx, key)
		return row.Columns, row.Version, err
	})
	read := map[string]catalog.Entry{}
	return func(name string) (entry catalog.Entry, found bool, err error) {
		if entry, found = read[name]; !found {
			entry, found, err = rows.Entry(name)
		}
		if found {
			read[name] = entry
		}
		return entry, found, err
	}
}

// count sets the number of a table's regions, or of those that a view overlaps.
func (s *service) count(ctx context.Context, info *wire.TableInfo) (err error) {
	view := info.GetView()
	if view == nil {
		info.Regions, err = s.countRegions(ctx, info.GetName(), region.Range{})
		return err
	}
	keys := rpc.Range(view.GetTableRange())
	if view.GetInactive() != "" || keys.Empty() {
		return nil
	}
	keys.Start += "\x00" // One region holds the view's first key, wherever it starts.
	rest, err := s.countRegions(ctx, view.GetTable(), keys)
	info.Regions = 1 + rest
	return err
}
