package systable

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/region"
)

const (
	historyRows = 20_000
	// A change of more regions than maxEventsPerChange is packed, many events to a row, so that it does not fill the ring.
	maxEventsPerChange = 256
	maxQueuedChanges   = 1024
)

// History is .HISTORY., a ring: the row with number n has the key n modulo historyRows. It is written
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
	var parents []string
	if c.Kind.Retires() {
		parents = names(c.From)
	}
	var rows []map[string]string
	now, packed := time.Now(), len(routes) > maxEventsPerChange
	for _, alike := range alikeEvents(c, packed) {
		e := eventGroup{time: now, event: string(c.Kind), reason: reason, parents: parents, previous: alike.previous}
		if c.Kind == change.Failover && e.previous == "" {
			e.event = "assign"
		}
		if alike.failure != "" {
			e.reason += "; it failed to open on " + alike.failure
		}
		for n, i := range alike.subjects {
			if e.add(routes[i]); e.full() || n == len(alike.subjects)-1 {
				rows = append(rows, e.columns())
				e.routes, e.keyBytes = e.routes[:0], 0
			}
		}
	}
	h.numbering.Lock()
	defer h.numbering.Unlock()
	number := h.tables.state.Counters.Events(len(rows))
	batch := historyBatch{cursor: number + uint64(len(rows))}
	for _, columns := range rows {
		columns["number"] = strconv.FormatUint(number, 10)
		batch.rows = append(batch.rows, ReplaceRow(fmt.Sprintf("%05d", number%historyRows), columns))
		number++
	}
	select {
	case h.queue <- batch:
	default:
		h.log.Warn("the history is behind, and leaves out a change", "table", table)
	}
}

// An alike is the subjects of a change, by index, that come from one server and met the same failure or none.
type alike struct {
	previous, failure string
	subjects          []int
}

// alikeEvents sorts the subjects of a change by what their events say. Unless they are packed, each stands alone.
func alikeEvents(c change.Change, packed bool) (all []alike) {
	routes := c.Subjects()
	for i := range routes {
		var previous, failure string
		if i < len(c.From) && c.From[i].Range == routes[i].Range { // A failover's rows need no search.
			previous = c.From[i].Server
		} else {
			previous = soleServer(c.From, routes[i].Range)
		}
		if len(c.Reasons) > 0 {
			failure = c.Reasons[routes[i].Hash()]
		}
		n := slices.IndexFunc(all, func(a alike) bool { return a.previous == previous && a.failure == failure })
		if n < 0 || !packed {
			n, all = len(all), append(all, alike{previous: previous, failure: failure})
		}
		all[n].subjects = append(all[n].subjects, i)
	}
	return all
}

// soleServer returns the server that had all of some keys, if one did, given routes in order. Otherwise any one would be wrong for some.
func soleServer(routes []region.Route, keys region.Range) (server string) {
	first := sort.Search(len(routes), func(i int) bool { return routes[i].End == "" || routes[i].End > keys.Start })
	for i := first; i < len(routes) && routes[i].Overlaps(keys); i++ {
		if i > first && routes[i].Server != server {
			return ""
		}
		server = routes[i].Server
	}
	return server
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
		number  uint64
		columns map[string]string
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
		if row.Columns["table"] == table && number >= cursor && number < reply.GetCursor() {
			found = append(found, numbered{number, row.Columns})
		}
	}
	h.cursor.CompareAndSwap(0, reply.GetCursor())
	slices.SortFunc(found, func(a, b numbered) int { return cmp.Compare(b.number, a.number) })
	var events []*wire.Event
	bytes := 0
	for _, row := range found {
		if bytes >= rpc.MaxMessageBytes/2 || cursor == 0 && len(events) >= historyRows {
			break
		}
		g := decodeEvents(row.columns)
		for _, route := range slices.Backward(g.routes) {
			if keep(route) {
				e := g.eventOf(route)
				events, bytes = append(events, e), bytes+proto.Size(e)
			}
		}
	}
	if len(events) == 0 && cursor == 0 { // The table need not exist otherwise: one that was dropped still has a history.
		_, err := h.tables.Table(ctx, table)
		return reply, err
	}
	slices.Reverse(events)
	reply.Events = events
	return reply, nil
}
