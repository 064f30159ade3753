// Package root is the base case of the index: the one region of -ROOT-, the pointer that finds it,
// the regions that a new cluster starts with, and which table is above which. It does no I/O.
package root

import "github.com/rootmeta/rootmeta/region"

// rootRegion returns the only region of -ROOT-, which never splits.
func rootRegion() region.Region {
	return region.Region{Table: region.RootTable, UID: "root"}
}

// Bootstrap returns the first region of each system table, from the top down. Those below .META.
// have no id yet: like a user's, it is the time at which they are made.
func Bootstrap() []region.Region {
	return []region.Region{
		rootRegion(),
		{Table: region.MetaTable, UID: "meta", ID: 1},
		{Table: region.CatalogTable, UID: "catalog"},
		{Table: region.HistoryTable, UID: "history"},
	}
}

// Above returns the table whose rows are the routes of table. There is none above -ROOT-,
// which the pointer finds.
func Above(table string) (index string, ok bool) {
	switch table {
	case region.RootTable:
		return "", false
	case region.MetaTable:
		return region.RootTable, true
	default:
		return region.MetaTable, true
	}
}
