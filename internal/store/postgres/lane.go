package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/rootmeta/rootmeta/internal/store/commits"
)

// Calls of each kind have a lane, so that neither a long listing nor a trim holds up the journals or a lease.
const (
	createLane = iota
	getLane
	listLane
	deleteLane
	choreLane
	lanes
)

// advanceSQL begins every statement. The rest takes effect, and returns rows, only if "advanced" has a row.
//
//	$1, $2  the store's id and its life: see rewind.go
//	$3, $4  the process, and the lane
//	$5, $6  the lane's counter as it was last acknowledged, and its next value
//	$7      all of the process's counters, as they were last acknowledged
//
// Each attempt has a higher next value. So one that was given up, and arrives after a later one, does nothing.
// Otherwise it could bring back a file that has since been created and deleted.
//
// The counter is part of the key. While somebody's long transaction keeps old rows from being vacuumed, a search
// by process and lane alone would step over one for each commit since.
//
// The settings may change under a live connection, and a pooler may give each statement another, so they are seen to
// here. Of the levels of synchronous_commit, only remote_apply is stronger than on.
const advanceSQL = `
WITH advanced AS (
	UPDATE rootmeta_counters SET counter = $6
	WHERE process = $3 AND lane = $4 AND counter >= $5 AND counter < $6
		AND EXISTS (SELECT FROM rootmeta_store WHERE id = $1 AND life = $2)
		AND NOT ` + behindSQL + `
		AND current_setting('fsync')::bool
	RETURNING ` + synchronousSQL + `
)`

const behindSQL = `EXISTS (
	SELECT FROM unnest($7::bigint[]) WITH ORDINALITY AS seen (counter, lane)
	WHERE (SELECT true FROM rootmeta_counters c WHERE c.process = $3 AND c.lane = seen.lane - 1 AND c.counter >= seen.counter LIMIT 1) IS NULL
)`

const synchronousSQL = `
	set_config('synchronous_commit', CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true),
	set_config('client_min_messages', 'warning', true)`

// A commit runs a statement that begins with [advanceSQL], whose own arguments begin at $8, and passes each
// row to scan. The arguments are whatever pgx can encode.
type commit func(ctx context.Context, sql string, scan func(pgx.Rows) error, arguments ...any) error

// A lane commits calls of one kind, a statement at a time. A call holds its arguments and its results.
type lane[Call any] struct {
	db     *database
	number int
	run    func(context.Context, commit, []*Call) error
	queue  commits.Queue[*waiter[Call]]
	next   int64 // the last value that was tried for the counter
}

type waiter[Call any] struct {
	ctx  context.Context
	call Call
}

func newLane[Call any](db *database, number, maxCalls, maxBytes int, run func(context.Context, commit, []*Call) error) *lane[Call] {
	l := &lane[Call]{db: db, number: number, run: run}
	l.queue.MaxItems, l.queue.MaxBytes, l.queue.Commit = maxCalls, maxBytes, l.commitBatch
	return l
}

// do returns a call with its results.
func (l *lane[Call]) do(ctx context.Context, call Call, bytes int) (none Call, _ error) {
	w := &waiter[Call]{ctx, call}
	err := l.queue.Do(ctx, w, bytes)
	if err == nil {
		err = ctx.Err() // The call may have been left out of its batch.
	}
	if err == nil {
		return w.call, nil
	}
	if trouble := l.db.trouble.Load(); trouble != nil && errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("%w, after: %w", err, *trouble)
	}
	return none, err
}

// commitBatch goes on trying for as long as any of the callers waits.
func (l *lane[Call]) commitBatch(batch []*waiter[Call]) error {
	return l.db.retry(l.db.open, func(ctx context.Context) error {
		batch = slices.DeleteFunc(batch, func(w *waiter[Call]) bool { return w.ctx.Err() != nil })
		if len(batch) == 0 {
			return nil
		}
		calls := make([]*Call, len(batch))
		for i, w := range batch {
			calls[i] = &w.call
		}
		return l.run(ctx, l.commit, calls)
	})
}

func (l *lane[Call]) commit(ctx context.Context, sql string, scan func(pgx.Rows) error, arguments ...any) error {
	db := l.db
	l.next++
	seen := db.counters()
	arguments = append([]any{db.id, db.life, db.process, l.number, seen[l.number], l.next, seen}, arguments...)
	advanced, err := db.query(ctx, sql, scan, arguments...)
	if err != nil {
		return err
	}
	if !advanced {
		return db.diagnose(ctx)
	}
	db.acknowledged[l.number].Store(l.next)
	db.recovered()
	return nil
}

// A chore is a statement that is shared with no other.
type chore func(context.Context, commit) error

func runChore(ctx context.Context, commit commit, batch []*chore) error {
	return (*batch[0])(ctx, commit)
}
