package systable

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/region"
)

const (
	historyRows = 20_000
	// A change of more regions than maxEventsPerChange is one event.
	maxEventsPerChange = 256
	maxQueuedChanges   = 1024
)

// History is .HISTORY., a ring: the event with number n is the row n modulo historyRows. It is written
// off the critical path, so the last events of a master that is killed can be missing.
type History struct {
	tables *Tables
	log    *slog.Logger
	queue  chan historyBatch
	// numbering keeps the queue in order of number, so that a cursor passes over nothing.
	numbering sync.Mutex
	// cursor is above every event in the table; or 0, until the table has been read or written.
	cursor atomic.Uint64
}

// A historyBatch is the events of one change. If written is set, it is closed once all earlier batches are in the table.
type historyBatch struct {
	rows    []*wire.Mutation
	cursor  uint64
	written chan struct{}
}

// NewHistory returns a history that is written while [History.Run] runs.
func NewHistory(tables *Tables, log *slog.Logger) *History {
	return &History{tables: tables, log: log, queue: make(chan historyBatch, maxQueuedChanges)}
}

// Record logs a finished change, and queues its events.
func (h *History) Record(c change.Change, reason string) {
	routes := c.Subjects()
	table := routes[0].Table
	h.log.Info("layout changed", "kind", string(c.Kind), "table", table, "first", routes[0].String(), "regions", len(routes), "reason", reason)
	if len(routes) > maxEventsPerChange {
		all := routes[0]
		all.Range, reason = tiling.Extent(routes), fmt.Sprintf("%s; the first of %d regions", reason, len(routes))
		routes = []region.Route{all}
	}
	var parents []string
	if c.Kind.Retires() {
		parents = names(c.From)
	}
	var batch historyBatch
	h.numbering.Lock()
	defer h.numbering.Unlock()
	number := h.tables.state.Counters.Events(len(routes))
	batch.cursor = number + uint64(len(routes))
	for i, route := range routes {
		e := &wire.Event{Time: time.Now().UnixMilli(), Event: string(c.Kind), Route: rpc.WireRoute(route), Reason: reason, Parents: parents}
		if from := tiling.Overlapping(c.From, route.Range); len(from) > 0 {
			e.Previous = from[0].Server
		}
		if c.Kind == change.Failover && e.GetPrevious() == "" {
			e.Event = "assign"
		}
		if why := c.Reasons[route.Hash()]; why != "" {
			e.Reason += "; it failed to open on " + why
		}
		batch.rows = append(batch.rows, eventRow(number+uint64(i), e))
	}
	select {
	case h.queue <- batch:
	default:
		h.log.Warn("the history is behind, and leaves out a change", "table", table)
	}
}

// Run writes what is queued, until ctx ends.
func (h *History) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case batch := <-h.queue:
			for rows := range slices.Chunk(batch.rows, 64) {
				if h.tables.WriteRows(ctx, region.HistoryTable, rows...) != nil {
					return
				}
			}
			if batch.written != nil {
				close(batch.written)
			} else {
				h.cursor.Store(batch.cursor)
			}
		}
	}
}

// Events returns the latest events of a table that keep accepts, from a cursor on, oldest first.
func (h *History) Events(ctx context.Context, table string, cursor uint64, keep func(region.Route) bool) (*wire.HistoryResponse, error) {
	flush := historyBatch{written: make(chan struct{})}
	select {
	case h.queue <- flush:
		if err := wait.For(ctx, flush.written, time.Second); err != nil {
			return nil, err
		}
	default:
	}
	reply := &wire.HistoryResponse{Cursor: h.cursor.Load()}
	if cursor != 0 && cursor == reply.GetCursor() { // Somebody who follows the history costs no scan while nothing happens.
		return reply, nil
	}
	known := reply.GetCursor() != 0
	type numbered struct {
		number uint64
		event  *wire.Event
	}
	var found []numbered
	for row, err := range h.tables.Scan(ctx, region.HistoryTable, region.Range{}) {
		if err != nil {
			return nil, err
		}
		number, _ := strconv.ParseUint(row.Columns["number"], 10, 64)
		if !known {
			reply.Cursor = max(reply.GetCursor(), number+1)
		}
		if row.Columns["table"] != table || number < cursor || number >= reply.GetCursor() {
			continue
		}
		if e := decodeEvent(row.Columns); keep(rpc.Route(e.GetRoute())) {
			found = append(found, numbered{number, e})
		}
	}
	h.cursor.CompareAndSwap(0, reply.GetCursor())
	slices.SortFunc(found, func(a, b numbered) int { return cmp.Compare(b.number, a.number) })
	var events []*wire.Event
	for i, bytes := 0, 0; i < len(found) && bytes < rpc.MaxMessageBytes/2; i++ {
		events, bytes = append(events, found[i].event), bytes+proto.Size(found[i].event)
	}
	if len(events) == 0 && cursor == 0 { // The table need not exist otherwise: one that was dropped still has a history.
		_, err := h.tables.Table(ctx, table)
		return reply, err
	}
	slices.Reverse(events)
	reply.Events = events
	return reply, nil
}

const eventTime = "2006-01-02T15:04:05.000Z07:00"

func eventRow(number uint64, e *wire.Event) *wire.Mutation {
	r := rpc.Route(e.GetRoute())
	return ReplaceRow(fmt.Sprintf("%05d", number%historyRows), map[string]string{
		"number": strconv.FormatUint(number, 10), "time": time.UnixMilli(e.GetTime()).UTC().Format(eventTime),
		"event": e.GetEvent(), "reason": e.GetReason(), "parents": strings.Join(e.GetParents(), "\n"),
		"table": r.Table, "uid": r.UID, "start": region.Escape(r.Start), "end": region.Escape(r.End), "id": strconv.FormatUint(r.ID, 10),
		"server": r.Server, "previous": e.GetPrevious(), "epoch": strconv.FormatUint(r.Epoch, 10),
	})
}

// decodeEvent leaves a field that it cannot read empty: the history only informs.
func decodeEvent(columns map[string]string) *wire.Event {
	integer := func(name string) uint64 {
		n, _ := strconv.ParseUint(columns[name], 10, 64)
		return n
	}
	key := func(name string) []byte {
		k, _ := region.Unescape(columns[name])
		return []byte(k)
	}
	at, _ := time.Parse(eventTime, columns["time"])
	return &wire.Event{
		Time: at.UnixMilli(), Event: columns["event"], Reason: columns["reason"], Previous: columns["previous"],
		Parents: strings.FieldsFunc(columns["parents"], func(c rune) bool { return c == '\n' }),
		Route: &wire.Route{
			Table: columns["table"], Uid: columns["uid"], Start: key("start"), End: key("end"), Id: integer("id"),
			Server: columns["server"], Epoch: integer("epoch"),
		},
	}
}
