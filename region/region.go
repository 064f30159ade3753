// Package region is rootmeta's vocabulary: tables, keys, ranges, regions, routes and the kinds
// of error. It does no I/O.
//
// A key is a string of arbitrary bytes, and keys sort as Go compares strings.
package region

import (
	"crypto/md5" // HBase's names hold an MD5; it guards nothing.
	"encoding/hex"
	"strconv"
)

// A Region is a slice of a table, from Start up to, but without, End. Splitting or merging
// replaces regions, and never resizes one.
type Region struct {
	Table string
	// UID tells this table from any other that has had, or will have, its name.
	UID string
	Range
	// ID is higher than that of every region that held these keys before. It is 0 in a route whose start has
	// been cut to the views of the user who asked.
	ID uint64
}

// Name returns the region's name as HBase would show it: "table,startkey,id.md5.".
// The regions of -ROOT- and .META. have no MD5.
func (r Region) Name() string {
	name := r.Table + "," + FormatKey(r.Table, r.Start) + "," + strconv.FormatUint(r.ID, 10)
	if IsIndex(r.Table) {
		return name
	}
	return name + "." + r.Hash() + "."
}

// Hash returns the MD5 of "table,startkey,id" in hex: a short name that is safe in a path.
func (r Region) Hash() string {
	sum := md5.Sum([]byte(r.Table + "," + r.Start + "," + strconv.FormatUint(r.ID, 10)))
	return hex.EncodeToString(sum[:])
}

// A Route says which server a region was assigned to.
type Route struct {
	Region
	// Group is the set of servers that the table is placed on. It is empty for the built-in row store.
	Group string
	// Server is the owner's advertised address. It is empty while the region waits for one.
	Server string
	// StartCode tells one incarnation of the server from the next.
	StartCode uint64
	// Endpoint is where the owner's own program listens, for a table in a group.
	Endpoint string
	// Epoch numbers the assignments of the whole cluster in order. So a route supersedes any with a
	// lower epoch that shares a key with it.
	Epoch uint64
}

// String returns the region's name, its server and its epoch.
func (r Route) String() string {
	server := "no server"
	if r.Server != "" {
		server = Escape(r.Server)
	}
	return r.Name() + " on " + server + " at epoch " + strconv.FormatUint(r.Epoch, 10)
}
