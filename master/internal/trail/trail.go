// Package trail keeps the audit trail, as rows of the catalog that only an admin of everything can read.
//
// A change is recorded before it begins, as of unknown outcome, and again when it ends. If the master dies
// between the two, the next finds the outcome in the journal. The trail never stops a change, which may be the
// one that mends the catalog: then the event is only in the log.
package trail

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

// Rows are in order of time:
//
//	~audit/<microseconds, in hex>   event: an AuditEvent; job: its id, until it has ended
//	~savepoint                      time: of the last savepoint of every table, in Unix milliseconds
const (
	prefix = "~audit/"

	// The trail keeps so many changes, and apart from those so many notes, which any caller can cause.
	maxChanges, maxNotes = 20_000, 5000
	trimEvery            = 1000 // rows written
	maxQueued            = 1024
	pageRows             = 1000
	patience             = time.Second
	// maxPending of the last rows are searched for changes that an earlier master left unfinished.
	maxPending = 1024
	// An event is put after the one before it, if its time is at most maxTie earlier.
	maxTie = time.Second
)

var unknown = audit.Outcome(region.ErrUnknownOutcome)

// A Trail is written while [Trail.Run] runs.
type Trail struct {
	state  *state.State
	tables *systable.Tables
	log    *slog.Logger
	queue  chan write
	notes  *rate.Limiter
	last   atomic.Int64 // the microseconds of the latest key
}

type write struct {
	row  *wire.Mutation // nil only to wait for those before
	done chan struct{}
}

// New returns a term's trail.
func New(st *state.State, tables *systable.Tables, log *slog.Logger) *Trail {
	const notesPerSecond, burst = 10, 100
	return &Trail{state: st, tables: tables, log: log, queue: make(chan write, maxQueued), notes: rate.NewLimiter(notesPerSecond, burst)}
}

func keyAt(micros int64) string { return fmt.Sprintf("%s%016x", prefix, max(micros, 0)) }

// stamp gives an event its time, and returns a key of its own. It follows a clock that is set back,
// or one event from a fast clock would give its wrong time to all the rest of the term.
func (t *Trail) stamp(e *wire.AuditEvent, now time.Time) string {
	for {
		last, micros := t.last.Load(), now.UnixMicro()
		if last-micros < maxTie.Microseconds() {
			micros = max(micros, last+1)
		}
		if t.last.CompareAndSwap(last, micros) {
			e.Time = micros / 1000
			return keyAt(micros)
		}
	}
}

func rowOf(key string, e *wire.AuditEvent, job string) *wire.Mutation {
	return systable.ReplaceRow(key, map[string]string{"event": protojson.MarshalOptions{}.Format(e), "job": job})
}

// eventOf leaves what it cannot read empty.
func eventOf(row client.Row) *wire.AuditEvent {
	e := &wire.AuditEvent{}
	_ = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal([]byte(row.Columns["event"]), e)
	return e
}

// put queues a row, and waits a little for it to be written.
func (t *Trail) put(ctx context.Context, row *wire.Mutation) {
	w := write{row, make(chan struct{})}
	select {
	case t.queue <- w:
		_ = wait.For(ctx, w.done, patience) // It is still written when it can be.
	default:
		t.log.Warn("the audit trail is behind, and leaves out an event")
	}
}

func (t *Trail) logEvent(e *wire.AuditEvent) {
	t.log.Info("audit", "user", e.GetUser(), "action", e.GetAction(), "subject", e.GetSubject(), "detail", e.GetDetail(), "outcome", e.GetOutcome())
}

// Around records the work of a job.
func (t *Trail) Around(ctx context.Context, e *wire.AuditEvent, work func() error) error {
	key := t.stamp(e, time.Now())
	e.Outcome = unknown
	t.put(ctx, rowOf(key, e, job.Of(ctx).ID))
	err := work()
	if ctx.Err() == nil {
		e.Outcome = audit.Outcome(err)
		t.put(ctx, rowOf(key, e, ""))
	}
	t.logEvent(e)
	return err
}

// isChange tells what only an admin can cause from a savepoint or a denial.
func isChange(e *wire.AuditEvent) bool {
	return e.GetOutcome() != audit.Outcome(region.ErrDenied) && e.GetAction() != audit.Savepoint
}

// Note records what happened elsewhere.
func (t *Trail) Note(ctx context.Context, e *wire.AuditEvent) {
	if e.GetAction() == audit.Savepoint && e.GetOutcome() == audit.Outcome(nil) && e.GetDetail() == audit.EveryTable {
		t.put(ctx, systable.ReplaceRow(catalog.SavepointKey, map[string]string{"time": strconv.FormatInt(time.Now().UnixMilli(), 10)}))
	} else if !isChange(e) && !t.notes.Allow() {
		return
	}
	key := t.stamp(e, time.Now())
	t.logEvent(e)
	t.put(ctx, rowOf(key, e, ""))
}

// Read returns a page of the trail.
func (t *Trail) Read(ctx context.Context, request *wire.AuditRequest) (*wire.AuditResponse, error) {
	t.put(ctx, nil)
	keys, reply := region.Prefix(prefix), &wire.AuditResponse{}
	keys.Start = max(keyAt(1000*request.GetSince()), string(request.GetResume()))
	for row, err := range t.tables.Scan(ctx, region.CatalogTable, keys, client.Limit(pageRows)) {
		if err != nil {
			return nil, err
		}
		if reply.Events = append(reply.Events, eventOf(row)); len(reply.Events) == pageRows {
			reply.Resume = []byte(row.Key + "\x00")
		}
	}
	return reply, nil
}

// Run writes what is queued, until ctx ends.
func (t *Trail) Run(ctx context.Context) {
	for written := 1; ; written++ {
		select {
		case <-ctx.Done():
			return
		case w := <-t.queue:
			if w.row != nil && t.tables.WriteRows(ctx, region.CatalogTable, w.row) != nil {
				t.log.Debug("an event of the audit trail was not written")
			}
			close(w.done)
		}
		if written%trimEvery == trimEvery/10 { // Early, or short terms would never trim.
			_ = t.trim(ctx) // The next one takes up what is left.
		}
	}
}

func (t *Trail) trim(ctx context.Context) error {
	room := map[bool]int{false: maxChanges, true: maxNotes}
	var old []*wire.Mutation
	for row, err := range t.tables.Scan(ctx, region.CatalogTable, region.Prefix(prefix), client.Reverse()) {
		if err != nil {
			return err
		}
		note := !isChange(eventOf(row))
		if room[note]--; room[note] < 0 && len(old) < 2*trimEvery {
			old = append(old, systable.DeleteRow(row.Key))
		}
	}
	return t.tables.WriteRows(ctx, region.CatalogTable, old...)
}

// Settle records how the changes that earlier masters began have ended. It takes the ids of those that are still running.
func (t *Trail) Settle(ctx context.Context, running []string) {
	for slices.ContainsFunc(running, t.state.Procedures.Has) && wait.Sleep(ctx, patience) == nil {
	}
	if len(running) == 0 {
		return
	}
	for row, err := range t.tables.Scan(ctx, region.CatalogTable, region.Prefix(prefix), client.Reverse(), client.Limit(maxPending)) {
		if outcome, ended := t.state.Outcomes.Get(row.Columns["job"]); err == nil && ended {
			e := eventOf(row)
			e.Outcome = audit.Outcome(rpc.Error(outcome.GetError()))
			t.put(ctx, rowOf(row.Key, e, ""))
		}
	}
}
