package ui

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxListed = 50 // in each list of an object
	// maxScans bounds the pages that are read for one list, which has fewer items if they are very large.
	maxScans = 2
)

// An object is the start of what one object holds. Each kind has a list of its own, so that many timers cannot hide a
// failed message. The lists are not read at one instant.
type object struct {
	Alarm   time.Time        `json:"alarm,omitzero"`
	Parked  []parking        `json:"parked,omitempty"`
	Entries firstFew[entry]  `json:"entries"`
	Timers  firstFew[posted] `json:"timers"`
	Pending firstFew[posted] `json:"pending"`
	Failed  firstFew[posted] `json:"failed"`
}

// A parking is a method that is not run for this object.
type parking struct {
	Method string    `json:"method"`
	Until  time.Time `json:"until"`
}

type firstFew[T any] struct {
	Items []T  `json:"items,omitempty"`
	More  bool `json:"more"`
}

type entry struct {
	Name  excerpt `json:"name"`
	Value excerpt `json:"value"`
}

// A posted is a message, a timer or a task.
type posted struct {
	// ID is text, since a script's numbers have only 53 bits.
	ID     uint64 `json:"id,string"`
	Task   bool   `json:"task"`
	Method string `json:"method"`
	// Table and Key are the receiver's.
	Table    string  `json:"table"`
	Key      excerpt `json:"key"`
	Name     excerpt `json:"name"`
	Argument excerpt `json:"argument"`
	// Time is when it is due, or when it failed.
	Time     time.Time `json:"time"`
	Attempts uint32    `json:"attempts"`
	Error    excerpt   `json:"error"`
}

// object reads with the viewer's rights, so its answer is never shared with another viewer.
func (p *Page) object(ctx context.Context, query url.Values) (o object, err error) {
	table, key, err := tableAndKey(query)
	if err != nil {
		return o, err
	}
	route, key, err := p.locate(ctx, table, key)
	switch {
	case err != nil:
		return o, err
	case !isObject(route, key):
		return o, region.Errorf(region.ErrInvalid, "only a key of a table of objects names an object")
	case route.Server == "":
		return o, region.Errorf(region.ErrUnavailable, "its region has no server")
	}
	ctx, cancel := context.WithTimeout(withViewersToken(ctx), patience)
	defer cancel()
	if p.reads.Acquire(ctx, 1) != nil {
		return o, errBusy()
	}
	defer p.reads.Release(1)
	o, err = objectReader{clientsOf(p.Anonymous.Conn(route.Server)), route, key}.read(ctx)
	if errors.Is(err, region.ErrStaleRoute) || errors.Is(err, rpc.ErrNoReply) || err != nil && ctx.Err() != nil {
		err = region.Errorf(region.ErrUnavailable, "%s does not serve it just now", route.Server) // The page soon asks again.
	}
	return o, err
}

func isObject(route region.Route, key string) bool { return key != "" && objectrow.Holds(route.UID) }

type ownerClients struct {
	rows    wire.RowsClient
	objects wire.ObjectsClient
}

func clientsOf(conn grpc.ClientConnInterface) ownerClients {
	return ownerClients{wire.NewRowsClient(conn), wire.NewObjectsClient(conn)}
}

// An objectReader reads one object from its owner.
type objectReader struct {
	ownerClients
	route region.Route
	key   string
}

func (r objectReader) read(ctx context.Context) (o object, err error) {
	alarm, err := readList(ctx, r, objectrow.Alarm, objectrow.Alarm, alarmOf)
	if err != nil {
		return o, err
	}
	o.Alarm = cmp.Or(alarm.Items...)
	if o.Entries, err = readList(ctx, r, objectrow.Entry, objectrow.Entry, entryOf); err != nil {
		return o, err
	}
	if o.Timers, err = readList(ctx, r, objectrow.Timer, objectrow.Timer, postedOf); err != nil {
		return o, err
	}
	if o.Pending, err = readList(ctx, r, objectrow.Outbox, objectrow.Task, postedOf); err != nil {
		return o, err
	}
	if o.Failed, err = readList(ctx, r, objectrow.Failed, objectrow.Failed, postedOf); err != nil {
		return o, err
	}
	o.Parked, err = r.parkings(ctx)
	return o, err
}

func (r objectReader) parkings(ctx context.Context) (all []parking, _ error) {
	show := &wire.MendRequest_Show{Show: &wire.MendRequest_Whole{}}
	reply, err := r.objects.Mend(ctx, &wire.MendRequest{Target: rpc.Target(r.route, r.key), Action: show})
	for _, p := range reply.GetParked() {
		all = append(all, parking{p.GetMethod(), timeOf(p.GetUntil())})
	}
	return all, err
}

// readList returns the first rows of the parts from first to last.
func readList[T any](ctx context.Context, r objectReader, first, last objectrow.Part, decode func(row, value string) (T, error)) (l firstFew[T], _ error) {
	request := &wire.ScanRequest{
		Target: rpc.Target(r.route, r.key), Range: rpc.WireRange(region.Range{Start: r.key, End: r.key + "\x00"}),
		Show: wire.ScanRequest_SHOW_STORED, Cursor: []byte(objectrow.Key(r.key, first, "")), Limit: maxListed + 1,
	}
	if first == objectrow.Alarm { // There is at most one, and receipts follow it.
		request.Limit = 1
	}
	for range maxScans {
		reply, err := r.rows.Scan(ctx, request)
		if err != nil {
			return l, err
		}
		for _, row := range reply.GetRows() {
			_, part, _ := objectrow.Split(string(row.GetKey()))
			if part > last || len(l.Items) == maxListed {
				l.More = part <= last
				return l, nil
			}
			var value string
			for _, column := range row.GetColumns() { // It has one.
				value = string(column.GetValue())
			}
			item, err := decode(string(row.GetKey()), value)
			if err != nil {
				return l, err
			}
			l.Items = append(l.Items, item)
		}
		if request.Cursor = reply.GetCursor(); len(reply.GetResume()) == 0 {
			return l, nil
		}
	}
	l.More = true
	return l, nil
}

func alarmOf(_, value string) (time.Time, error) {
	micros, _ := objectrow.CutTime(value)
	return timeOf(micros), nil
}

func entryOf(row, value string) (entry, error) {
	_, _, name := objectrow.Split(row)
	return entry{excerptOf(name), valueOf(value)}, nil
}

func postedOf(row, value string) (posted, error) {
	m, err := method.Decode(row, value)
	return posted{
		ID: m.Number, Task: m.GetTaskId() != "", Method: m.GetMethod(), Table: m.GetTable(), Key: excerptOf(string(m.GetKey())),
		Name: excerptOf(string(m.GetName())), Argument: valueOf(string(m.GetArgument())),
		Time: timeOf(max(m.Due, m.GetSince())), Attempts: m.GetAttempts(), Error: excerptOf(m.GetError()),
	}, err
}

// timeOf keeps within the years that JSON can have. An alarm may be set for any time in the past.
func timeOf(micros int64) time.Time {
	const latest = 253402300799_000000 // The year 9999 ends then.
	return time.UnixMicro(min(max(micros, 0), latest)).UTC()
}
