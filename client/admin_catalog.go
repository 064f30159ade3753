package client

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// TableInfo is what the catalog says of a table or a view.
type TableInfo struct {
	Name, UID string
	// Group is empty for a table of the built-in row store.
	Group string
	// Kind is "rows", "objects", or "own" if its group's programs keep its state, or no server has joined that yet.
	Kind string
	// Regions is 0 if they were not counted.
	Regions uint64
	// Families are the column families of -ROOT- and .META..
	Families []string
	// Creating says that the table's regions are still being opened.
	Creating bool
	// DataVersion is 0 until a migration sets it. MigratedAt and MigratedHash are the time of that,
	// and the SHA-256 of its file.
	DataVersion  uint64
	MigratedAt   time.Time
	MigratedHash string
	// View is nil for a table.
	View *ViewInfo
}

// ViewInfo says what a view stands for.
type ViewInfo struct {
	// Base, BaseUID and Keys are as the view was defined.
	Base, BaseUID string
	Keys          region.Range
	// Inactive says why the view cannot be used. It is empty if it can.
	Inactive string
	// Table is the table at the end of an active view's chain, and TableKeys are those of its keys
	// that the view shows.
	Table, TableUID string
	TableKeys       region.Range
}

// Describe reads a table or a view from the catalog, and counts its regions. It needs no master.
func (a *Admin) Describe(ctx context.Context, table string) (TableInfo, error) {
	return a.describe(ctx, table, true)
}

func (a *Admin) describe(ctx context.Context, table string, count bool) (TableInfo, error) {
	if err := region.CheckTable(table); err != nil {
		return TableInfo{}, err
	}
	m, err := session.ReadGateway(ctx, a.session, "describe "+table, wire.GatewayClient.Describe, &wire.DescribeRequest{Table: table, Count: count})
	return tableInfoOf(m), err
}

// ListOptions say what [Admin.Tables] adds to the users' tables and views.
type ListOptions struct {
	// System puts the system tables first.
	System bool
	// Count counts the regions of each table.
	Count bool
}

// Tables lists tables and views in order of name. It needs no master.
func (a *Admin) Tables(ctx context.Context, options ListOptions) iter.Seq2[TableInfo, error] {
	return func(yield func(TableInfo, error) bool) {
		request := &wire.TablesRequest{System: options.System, Count: options.Count}
		for {
			page, err := session.ReadGateway(ctx, a.session, "list tables", wire.GatewayClient.Tables, request)
			if err != nil {
				yield(TableInfo{}, err)
				return
			}
			for _, m := range page.GetTables() {
				if !yield(tableInfoOf(m), nil) {
					return
				}
			}
			if page.GetResume() == "" {
				return
			}
			request = &wire.TablesRequest{After: page.GetResume(), Count: options.Count}
		}
	}
}

func tableInfoOf(m *wire.TableInfo) TableInfo {
	info := TableInfo{
		Name: m.GetName(), UID: m.GetUid(), Group: m.GetGroup(), Regions: m.GetRegions(), Families: m.GetFamilies(),
		Creating: m.GetCreating(), DataVersion: m.GetDataVersion(), MigratedHash: m.GetMigratedHash(),
	}
	switch {
	case objectrow.Holds(cmp.Or(m.GetView().GetTableUid(), info.UID)):
		info.Kind = "objects"
	case info.Group == "" || m.GetRowStore():
		info.Kind = "rows"
	default:
		info.Kind = "own"
	}
	if m.GetMigratedAt() != 0 {
		info.MigratedAt = time.UnixMilli(m.GetMigratedAt())
	}
	if v := m.GetView(); v != nil {
		info.View = &ViewInfo{
			Base: v.GetBase(), BaseUID: v.GetBaseUid(), Keys: rpc.Range(v.GetRange()), Inactive: v.GetInactive(),
			Table: v.GetTable(), TableUID: v.GetTableUid(), TableKeys: rpc.Range(v.GetTableRange()),
		}
	}
	return info
}
