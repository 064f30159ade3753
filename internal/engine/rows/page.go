package rows

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Fill answers a scan with one page of a region's rows.
func (v *View) Fill(reply *wire.ScanResponse, r region.Region, request *wire.ScanRequest) error {
	keys := rpc.Range(request.GetRange()).Intersect(r.Range)
	if objectrow.Holds(r.UID) {
		return objectPager(r.UID).fill(reply, v, keys, request)
	}
	if _, messages := firstMessagePart(request.GetShow()); messages {
		return region.Errorf(region.ErrInvalid, "table %s holds plain rows, which send no messages", r.Table)
	}
	if request.GetPack() {
		return packPage(reply, v, keys, request)
	}
	return fillPage(reply, v, keys, request)
}

// firstMessagePart returns the first part that a scan of messages shows. The last is always that of the failed ones.
func firstMessagePart(show wire.ScanRequest_Show) (first objectrow.Part, messages bool) {
	if show == wire.ScanRequest_SHOW_FAILED_MESSAGES {
		return objectrow.Failed, true
	}
	return objectrow.Timer, show == wire.ScanRequest_SHOW_MESSAGES
}

const framingBytes = 8 // of a row or a column

func fillPage(reply *wire.ScanResponse, v *View, keys region.Range, request *wire.ScanRequest) error {
	bytes := 0
	resume, err := v.Page(keys, request.GetReverse(), func(row Row) (full bool) {
		m := row.Wire()
		reply.Rows = append(reply.Rows, m)
		bytes += len(row.Key) + len(row.columns) + framingBytes*(1+len(m.Columns))
		return bytes >= rpc.PageBytes || len(reply.Rows) == int(request.GetLimit())
	})
	reply.Resume = []byte(resume)
	return err
}

// packPage is fillPage for a caller who reads [wire.PackedRows], whose columns are laid out just as they are stored.
func packPage(reply *wire.ScanResponse, v *View, keys region.Range, request *wire.ScanRequest) error {
	p := &wire.PackedRows{}
	resume, err := v.Page(keys, request.GetReverse(), func(row Row) (full bool) {
		if most := len(row.Key) + len(row.columns) + 3*binary.MaxVarintLen64; most > cap(p.Data)-len(p.Data) {
			// Append's own small steps would copy a full page five times over.
			p.Data = slices.Grow(p.Data, most+min(3*len(p.Data), rpc.PageBytes-len(p.Data)))
		}
		p.Data = appendString(binary.AppendUvarint(appendString(p.Data, row.Key), row.Version), row.columns)
		p.Count++
		return len(p.Data) >= rpc.PageBytes || p.Count == request.GetLimit()
	})
	reply.Packed, reply.Resume = p, []byte(resume)
	return err
}

// Wire returns the row as it is sent.
func (r Row) Wire() *wire.Row {
	count := 0
	for range r.Columns {
		count++
	}
	// One allocation holds the key and every value, and another every column.
	bytes := append(make([]byte, 0, len(r.Key)+len(r.columns)), r.Key...)
	columns := make([]wire.Column, count)
	m := &wire.Row{Key: bytes[:len(bytes):len(bytes)], Version: r.Version, Columns: make([]*wire.Column, 0, count)}
	for name, value := range r.Columns {
		bytes = append(bytes[len(bytes):], value...)
		c := &columns[len(m.Columns)]
		c.Name, c.Value = name, bytes[:len(bytes):len(bytes)]
		m.Columns = append(m.Columns, c)
	}
	return m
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
	first, messages := firstMessagePart(show)
	var last, skipTo string
	var failure error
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
			stored := row.Wire()
			if part == objectrow.Receipt {
				failure = v.eraseReply(object, stored)
			}
			reply.Rows, bytes = append(reply.Rows, stored), bytes+len(row.columns)
		case messages && part < first:
			skipTo = objectrow.Key(object, first, "")
		case messages && part.HoldsMessages():
			reply.Rows, bytes = append(reply.Rows, row.Wire()), bytes+len(row.columns)
		case part > objectrow.Entry:
			skipTo = objectrow.Key(object, objectrow.End, "")
		case part < objectrow.Entry:
			skipTo = objectrow.Key(object, objectrow.Entry, "")
		case show == wire.ScanRequest_SHOW_OBJECTS:
			reply.Rows, skipTo = append(reply.Rows, &wire.Row{Key: []byte(object)}), objectrow.Key(object, objectrow.End, "")
		default:
			columns := []*wire.Column{{Name: "entry", Value: []byte(entry)}, {Name: "value", Value: []byte(row.Value())}}
			reply.Rows, bytes = append(reply.Rows, &wire.Row{Key: []byte(object), Version: row.Version, Columns: columns}), bytes+len(row.columns)
		}
		return skipTo, failure == nil
	}
	var err error
	switch {
	case !reverse:
		err = v.Skim(rows, visit)
	case show == wire.ScanRequest_SHOW_OBJECTS:
		err = region.Errorf(region.ErrInvalid, "objects cannot be listed in reverse")
	case messages:
		err = region.Errorf(region.ErrInvalid, "messages cannot be listed in reverse")
	default:
		err = v.Scan(rows, true, func(row Row) bool {
			_, more := visit(row)
			return more
		})
	}
	return cmp.Or(err, failure)
}

// eraseReply keeps out of a savepoint what a clearing has erased, and a purge has yet to.
func (v *View) eraseReply(object string, receipt *wire.Row) error {
	cleared, _, err := v.Get(objectrow.Key(object, objectrow.Cleared, ""))
	for _, column := range receipt.GetColumns() {
		column.Value = []byte(method.Erase(string(column.GetValue()), cleared.Value()))
	}
	return err
}
