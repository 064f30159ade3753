package region

import "strings"

// The system tables. They can be read like any other, and only the master writes them.
const (
	RootTable    = "-ROOT-"    // one row for each region of .META.
	MetaTable    = ".META."    // one row for each region of every other table
	CatalogTable = ".CATALOG." // databases, tables, views, users and grants
	HistoryTable = ".HISTORY." // the latest changes of layout
)

// Limits on what a table holds.
const (
	MaxKeyBytes        = 8 << 10
	MaxRowBytes        = 1 << 20 // the key, and the names and values of all columns
	MaxColumns         = 16_384  // in a row
	MaxColumnNameBytes = 1 << 10
	MaxTableNameBytes  = 255
)

// IsSystem reports whether table is one of the system tables.
func IsSystem(table string) bool {
	return IsIndex(table) || table == CatalogTable || table == HistoryTable
}

// IsIndex reports whether the rows of table are routes.
func IsIndex(table string) bool {
	return table == RootTable || table == MetaTable
}

// CheckTable returns [ErrInvalid] unless name is a system table, "name" or "database:name".
// As in HBase, a name is letters, digits, '_', '-' and '.', and starts with neither of the last two.
func CheckTable(name string) error {
	if IsSystem(name) {
		return nil
	}
	return checkParts("table", name, strings.SplitN(name, ":", 2)...)
}

// CheckName returns [ErrInvalid] unless name suits a database, a group or a user, which what says.
// The rules are those of a table's name, without the colon.
func CheckName(what, name string) error { return checkParts(what, name, name) }

func checkParts(what, name string, parts ...string) error {
	if len(name) > MaxTableNameBytes {
		return Errorf(ErrInvalid, "%s name %s is %d bytes long; the limit is %d", what, quote(name), len(name), MaxTableNameBytes)
	}
	for _, part := range parts {
		if fault := nameFault(part); fault != "" {
			return Errorf(ErrInvalid, "bad %s name %s: %s", what, quote(name), fault)
		}
	}
	return nil
}

func nameFault(name string) string {
	if name == "" {
		return "a name cannot be empty"
	}
	if name[0] == '.' || name[0] == '-' {
		return "a name cannot start with " + quote(name[:1])
	}
	for _, c := range name {
		letter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !letter && (c < '0' || c > '9') && c != '_' && c != '-' && c != '.' {
			return quote(string(c)) + " is not allowed; use ASCII letters, digits, '_', '-' and '.'"
		}
	}
	return ""
}
