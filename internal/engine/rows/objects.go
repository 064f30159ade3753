package rows

import (
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A table of objects is routed by their keys, and keeps rows as package objectrow says. This file has
// what follows from that for a split and a scan.

// rowsOf returns the rows that a region may have.
func rowsOf(r region.Region) region.Range { return objectrow.Rows(r.UID, r.Range) }

func errObjects(table string) error {
	return region.Errorf(region.ErrInvalid, "table %s holds objects, which only their methods get and put: use call, or scan", table)
}

// Value returns the one column of an object's row.
func (r Row) Value() string {
	_, value, _ := cutColumn(r.columns)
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

// An objectPager is the uid of a table of objects.
type objectPager string

// fill is fillPage. Rows that it hides count towards the page, which may so be empty and not the last.
func (uid objectPager) fill(reply *wire.ScanResponse, v *View, keys region.Range, request *wire.ScanRequest) error {
	rows, show, reverse := objectrow.Rows(string(uid), keys), request.GetShow(), request.GetReverse()
	if cursor := string(request.GetCursor()); reverse {
		rows = rows.Intersect(region.Range{End: cursor})
	} else {
		rows.Start = max(rows.Start, cursor)
	}
	var last, skipTo string
	bytes := 0
	visit := func(row Row) (string, bool) {
		if bytes >= rpc.PageBytes || request.GetLimit() > 0 && len(reply.Rows) == int(request.GetLimit()) {
			object, _, _ := objectrow.Split(last)
			if reply.Resume, reply.Cursor = []byte(object), []byte(max(last+"\x00", skipTo)); reverse {
				reply.Resume, reply.Cursor = append(reply.Resume, 0), []byte(last)
			}
			return "", false
		}
		last, skipTo, bytes = row.Key, "", bytes+len(row.Key)+3*framingBytes
		switch object, part, entry := objectrow.Split(row.Key); {
		case show == wire.ScanRequest_SHOW_STORED:
			reply.Rows, bytes = append(reply.Rows, wireRow(row)), bytes+len(row.columns)
		case part != objectrow.Entry:
			skipTo = objectrow.Key(object, objectrow.Entry, "")
		case show == wire.ScanRequest_SHOW_OBJECTS:
			reply.Rows, skipTo = append(reply.Rows, &wire.Row{Key: []byte(object)}), objectrow.Key(object, objectrow.End, "")
		default:
			columns := []*wire.Column{{Name: "entry", Value: []byte(entry)}, {Name: "value", Value: []byte(row.Value())}}
			reply.Rows, bytes = append(reply.Rows, &wire.Row{Key: []byte(object), Version: row.Version, Columns: columns}), bytes+len(row.columns)
		}
		return skipTo, true
	}
	switch {
	case !reverse:
		return v.Skim(rows, visit)
	case show == wire.ScanRequest_SHOW_OBJECTS:
		return region.Errorf(region.ErrInvalid, "objects cannot be listed in reverse")
	}
	return v.Scan(rows, true, func(row Row) bool {
		_, more := visit(row)
		return more
	})
}
