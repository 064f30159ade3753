// Package catalog says how databases, tables and views are rows of .CATALOG., and how a view
// leads to a table. It does no I/O.
//
//	database/<name>   created
//	table/<name>      uid, state, and for a table group and data_version; for a view base, base_uid, from, to
//	settings/<uid>    json
//	boundary/<uid>/…  table, key, time: one that the master made by itself
//	retired/<uid>/…   table, start, end, id: a retired shard whose chunks are still in use
//
// Tables and views share their names, so they share a prefix. A row stands alone, and views are
// linked only when they are read, so no order of loading can make one inactive.
package catalog

import (
	"strconv"
	"strings"

	"github.com/rootmeta/rootmeta/region"
)

// DefaultDatabase holds the tables whose names have no database. It always exists.
const DefaultDatabase = "default"

const (
	tablePrefix    = "table/"
	databasePrefix = "database/"
)

// A State is how far a table is in its life.
type State string

// The states of a table. A view is always Ready.
const (
	Creating  State = "creating"
	Restoring State = "restoring" // being filled from a savepoint
	Ready     State = "ready"
	Dropping  State = "dropping"
)

// An Entry is a table or a view.
type Entry struct {
	Name  string
	UID   string
	State State

	Group        string
	DataVersion  uint64
	MigratedAt   int64 // Unix milliseconds
	MigratedHash string

	// For a view.
	Base    string
	BaseUID string
	Range   region.Range
}

// IsView reports whether the entry is a view.
func (e Entry) IsView() bool { return e.Base != "" }

// Visible reports whether users should find the entry.
func (e Entry) Visible() bool { return e.State == Ready || e.State == Creating }

// Canonical returns the one spelling of a name: "default:t" is "t".
func Canonical(name string) string {
	if short, ok := strings.CutPrefix(name, DefaultDatabase+":"); ok && region.CheckName("table", short) == nil {
		return short
	}
	return name
}

// Database returns the database that a table or a view is in.
func Database(name string) string {
	if database, _, ok := strings.Cut(name, ":"); ok {
		return database
	}
	return DefaultDatabase
}

// Qualified returns a name as "database:name", even in the default database.
func Qualified(name string) string {
	if strings.Contains(name, ":") {
		return name
	}
	return DefaultDatabase + ":" + name
}

// Key returns the key of a table's or a view's row.
func Key(name string) string { return tablePrefix + Canonical(name) }

// Entries returns the keys of the tables and views whose names come after after.
func Entries(after string) region.Range {
	return region.Range{Start: tablePrefix + after + "\x00", End: region.Prefix(tablePrefix).End}
}

// EntriesIn returns the keys of the tables and views of a database other than the default one.
func EntriesIn(database string) region.Range { return region.Prefix(tablePrefix + database + ":") }

// DatabaseKey returns the key of a database's row.
func DatabaseKey(name string) string { return databasePrefix + name }

// Databases returns the keys of all databases. A database's name is what follows the range's start.
func Databases() region.Range { return region.Prefix(databasePrefix) }

// Columns returns the entry's row.
func (e Entry) Columns() map[string]string {
	columns := map[string]string{"uid": e.UID, "state": string(e.State)}
	if e.IsView() {
		columns["base"], columns["base_uid"] = e.Base, e.BaseUID
		columns["from"], columns["to"] = region.Escape(e.Range.Start), region.Escape(e.Range.End)
		return columns
	}
	columns["group"], columns["data_version"] = e.Group, strconv.FormatUint(e.DataVersion, 10)
	if e.MigratedHash != "" {
		columns["migrated_at"], columns["migrated_hash"] = strconv.FormatInt(e.MigratedAt, 10), e.MigratedHash
	}
	return columns
}

// Decode undoes [Key] and [Entry.Columns].
func Decode(key string, columns map[string]string) (Entry, error) {
	name, ok := strings.CutPrefix(key, tablePrefix)
	e := Entry{
		Name: name, UID: columns["uid"], State: State(columns["state"]), Group: columns["group"],
		MigratedHash: columns["migrated_hash"], Base: columns["base"], BaseUID: columns["base_uid"],
	}
	var errs [2]error
	if e.IsView() {
		e.Range.Start, errs[0] = region.Unescape(columns["from"])
		e.Range.End, errs[1] = region.Unescape(columns["to"])
	} else {
		e.DataVersion, errs[0] = strconv.ParseUint(columns["data_version"], 10, 64)
		if e.MigratedHash != "" {
			e.MigratedAt, errs[1] = strconv.ParseInt(columns["migrated_at"], 10, 64)
		}
	}
	if !ok || e.UID == "" || errs[0] != nil || errs[1] != nil {
		return Entry{}, region.Errorf(region.ErrDamaged, "row %s of %s is not a table or a view", region.Escape(key), region.CatalogTable)
	}
	return e, nil
}
