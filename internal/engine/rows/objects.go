package rows

import (
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/region"
)

// A table of objects is routed by their keys, and keeps rows as package objectrow says. This file has
// what follows from that for a split.

// rowsOf returns the rows that a region may have.
func rowsOf(r region.Region) region.Range { return objectrow.Rows(r.UID, r.Range) }

// ErrObjects returns the error of a get or a put in a table of objects.
func ErrObjects(table string) error {
	return region.Errorf(region.ErrInvalid, "table %s holds objects, which only their methods get and put: use call, or scan", table)
}

// Value returns the one column of an object's row.
func (r Row) Value() string {
	_, value, _ := nextColumn(r.columns)
	return value
}

// besideObject returns a boundary next to the object that has a row, or "" if the region has no other.
// So an object that outgrows a region gets one to itself, in two splits.
func (v *View) besideObject(row string) (boundary string, err error) {
	object, _, _ := objectrow.Split(row)
	before, after := region.Range{End: objectrow.Key(object, 0, "")}, region.Range{Start: objectrow.Key(object, objectrow.End, "")}
	err = v.Scan(before, false, func(Row) bool { boundary = object; return false })
	if err == nil && boundary == "" {
		err = v.Scan(after, false, func(Row) bool { boundary = object + "\x00"; return false })
	}
	return boundary, err
}
