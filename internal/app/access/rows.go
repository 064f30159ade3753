package access

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/tuple"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func (c *call) needKey(r reach, right catalog.Right, table, key string) error {
	switch {
	case r.contains(key):
		return nil
	case r.some() && !region.IsSystem(table):
		return c.denyKey(right, table, key)
	}
	return c.denyTable(right, table)
}

// needTarget keeps a request from being aimed at a hidden region, which its answer would betray.
func (c *call) needTarget(r reach, right catalog.Right, target *wire.Target) error {
	return c.needKey(r, right, target.GetTable(), string(target.GetKey()))
}

// showRow is [call.listed] for a row of the index, which it cuts down in place.
func (c *call) showRow(row *wire.Row) (visible bool) {
	r, err := meta.Decode(string(row.GetKey()), func(yield func(name, value string) bool) {
		for _, column := range row.GetColumns() {
			if !yield(column.GetName(), string(column.GetValue())) {
				return
			}
		}
	})
	cut, visible := c.listed(r)
	if err != nil || !visible {
		return false
	}
	if r.Table == region.MetaTable || c.sight(r.Table).whole {
		return true
	}
	row.Columns = nil // The historian's are left out, since they name the region's predecessors.
	for name, value := range meta.Columns(cut) {
		row.Columns = append(row.Columns, &wire.Column{Name: name, Value: []byte(value)})
	}
	return true
}

// filtered reports whether the user sees only some of a table's rows, by the routes that they hold.
func (c *call) filtered(table string) bool {
	return region.IsIndex(table) && c.restricted()
}

func get(c *call, request *wire.GetRequest, handle next[wire.GetRequest, wire.Row]) (*wire.Row, error) {
	table, key := request.GetTarget().GetTable(), string(request.GetTarget().GetKey())
	if request.GetSeal() != "" {
		return nil, c.needSecret()
	}
	if !c.filtered(table) {
		if err := c.needKey(c.reach(table, catalog.Read), catalog.Read, table, key); err != nil {
			return nil, err
		}
		return handle(request)
	}
	about, start, _, _ := tuple.Decode(key)
	if table == region.RootTable && !c.knows(start) {
		return nil, c.denyTable(catalog.Read, table)
	}
	if err := cmp.Or(c.needSight(meta.TableOf(key)), c.needIndexTarget(request.GetTarget())); err != nil {
		return nil, err
	}
	if sight := c.sight(meta.TableOf(key)); !sight.contains(start) { // Absent or not, so that the answer tells nothing.
		return nil, c.denyTable(catalog.Read, cmp.Or(about, table))
	}
	row, err := handle(request)
	if err == nil && !c.showRow(row) {
		return nil, c.denyTable(catalog.Read, about)
	}
	return row, err
}

func scan(c *call, request *wire.ScanRequest, handle next[wire.ScanRequest, wire.ScanResponse]) (*wire.ScanResponse, error) {
	table, keys := request.GetTarget().GetTable(), rpc.Range(request.GetRange())
	switch {
	case request.GetSeal() != "":
		return nil, c.needSecret()
	case c.filtered(table):
		return scanIndex(c, request, handle)
	}
	r := c.reach(table, catalog.Read)
	if !r.covers(keys) {
		return nil, c.denyTable(catalog.Read, table)
	}
	if err := c.needTarget(r, catalog.Read, request.GetTarget()); err != nil {
		return nil, err
	}
	page, err := handle(request)
	if c.restricted() {
		c.redactMessages(table, page.GetRows())
	}
	return page, err
}

func scanIndex(c *call, request *wire.ScanRequest, handle next[wire.ScanRequest, wire.ScanResponse]) (*wire.ScanResponse, error) {
	// A client cuts a scan to each region, so a span within one table may be part of a scan of
	// them all. Only a user who can see nothing anywhere is denied.
	if err := cmp.Or(c.needSomeTable(), c.needIndexTarget(request.GetTarget())); err != nil {
		return nil, err
	}
	request = proto.CloneOf(request)
	request.Pack = false // Each row has to be looked at.
	p := pager[*wire.Row]{
		span: rpc.Range(request.GetRange()), reverse: request.GetReverse(), limit: request.GetLimit(),
		keyOf: func(row *wire.Row) string { return string(row.GetKey()) },
		read: func(rest region.Range, again bool) ([]*wire.Row, string, error) {
			if again {
				request.Range, request.Limit = rpc.WireRange(rest), 0
			}
			page, err := handle(request)
			if page.GetSnapshot() != 0 {
				request.Snapshot = page.GetSnapshot()
			}
			return slices.DeleteFunc(page.GetRows(), func(row *wire.Row) bool { return !c.showRow(row) }), string(page.GetResume()), err
		},
	}
	rows, resume, err := p.page()
	return &wire.ScanResponse{Rows: rows, Resume: resume, Snapshot: request.GetSnapshot()}, err
}

// write lets a table's admin use a seal, for that is who restores it. Only the one who chose the seal knows it.
func write(c *call, request *wire.WriteRequest) error {
	table := request.GetTarget().GetTable()
	if request.GetMark() != nil {
		return c.needSecret()
	}
	if request.GetSeal() != "" {
		return c.need(catalog.Admin, table)
	}
	r := c.reach(table, catalog.Write)
	if r.whole {
		return nil
	}
	for _, m := range request.GetMutations() {
		if err := c.needKey(r, catalog.Write, table, string(m.GetKey())); err != nil {
			return err
		}
	}
	return c.needTarget(r, catalog.Write, request.GetTarget())
}

// callObject lets a reader call what only reads. It is the server that knows which methods those are.
func callObject(c *call, request *wire.CallRequest) error {
	target := request.GetTarget()
	if !request.GetReadOnly() && c.reach(target.GetTable(), catalog.Write).contains(string(target.GetKey())) {
		return nil
	}
	if err := c.needTarget(c.reach(target.GetTable(), catalog.Read), catalog.Read, target); err != nil {
		return err
	}
	request.ReadOnly = true
	return nil
}

// queryObjects needs only the right to read, since the server runs no method that writes for it.
func queryObjects(c *call, request *wire.QueryRequest) error {
	table := request.GetTarget().GetTable()
	r := c.reach(table, catalog.Read)
	for _, key := range request.GetKeys() {
		if err := c.needKey(r, catalog.Read, table, string(key)); err != nil {
			return err
		}
	}
	return c.needTarget(r, catalog.Read, request.GetTarget())
}

func mendObject(c *call, request *wire.MendRequest) error {
	if target := request.GetTarget(); request.GetShow() != nil {
		return c.needTarget(c.reach(target.GetTable(), catalog.Read), catalog.Read, target)
	}
	return c.needTarget(c.reach(request.GetTarget().GetTable(), catalog.Admin), catalog.Admin, request.GetTarget())
}

func relayed[Request interface{ GetTable() string }](c *call, request Request) error {
	if r := c.reach(request.GetTable(), catalog.Read); !r.some() && !r.vacant {
		return c.denyTable(catalog.Read, request.GetTable())
	}
	return nil
}

func relayedCall(c *call, request *wire.CallRequest) error { return relayed(c, request.GetTarget()) }
