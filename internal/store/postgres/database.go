package postgres

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// A statement is tried for this long, which outlasts the failover of a hosted database.
	maxPause = 5 * time.Minute
	// An attempt that hangs is given up. The next has twice as long, in case the statement is only slow.
	firstAttemptTimeout, longestAttemptTimeout = 3 * time.Second, time.Minute
	firstBackoff, longestBackoff               = 5 * time.Millisecond, 200 * time.Millisecond
)

// warnedKey marks a connection on which the server has sent a warning.
const warnedKey = "warned"

// A database is the connections of a process, and what it has been told on them.
type database struct {
	pool  *pgxpool.Pool
	where string
	log   *slog.Logger
	// open ends when the store is closed or has been rewound, and its cause says which.
	open context.Context
	end  context.CancelCauseFunc

	id, process  nonce
	life         int64
	acknowledged [lanes]atomic.Int64
	trouble      atomic.Pointer[error] // of the last attempt, until one is committed
	// shunned is the address at which a statement last hung. It may be a deposed primary, which goes on taking
	// connections, so it is passed over for as long as the location leads to another.
	shunned atomic.Pointer[string]
}

func (db *database) counters() []int64 {
	counters := make([]int64, lanes)
	for i := range counters {
		counters[i] = db.acknowledged[i].Load()
	}
	return counters
}

// query makes one attempt at a statement, and reports whether it returned a row. Scan may be nil.
func (db *database) query(ctx context.Context, sql string, scan func(pgx.Rows) error, arguments ...any) (found bool, err error) {
	conn, err := db.pool.Acquire(ctx)
	if errors.Is(err, errShunned) {
		db.shunned.Store(nil)
		conn, err = db.pool.Acquire(ctx)
	}
	if err != nil {
		return false, err
	}
	defer conn.Release()
	address := conn.Conn().PgConn().Conn().RemoteAddr()
	defer func() {
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			db.shunned.Store(new(address.String()))
		}
	}()
	notes := conn.Conn().PgConn().CustomData()
	delete(notes, warnedKey)
	rows, err := conn.Query(ctx, sql, arguments...)
	if err != nil {
		return false, err
	}
	defer rows.Close()
	for rows.Next() {
		if found = true; scan == nil {
			continue
		}
		if err := scan(rows); err != nil {
			return false, err
		}
	}
	if warning, warned := notes[warnedKey].(string); warned && rows.Err() == nil {
		return false, errors.New("a commit is in doubt: " + warning)
	}
	return found, rows.Err()
}

// noteWarning keeps a commit from counting if its wait for a standby was cut short. PostgreSQL calls that a
// success, with a warning whose words depend on its language. Those that only advise, as of a wraparound, have a hint.
func noteWarning(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.SeverityUnlocalized == "WARNING" && notice.Hint == "" {
		conn.CustomData()[warnedKey] = notice.Message
	}
}

// retry repeats attempt while its failure may pass.
func (db *database) retry(ctx context.Context, attempt func(context.Context) error) error {
	backoff := wait.Backoff{First: firstBackoff, Longest: longestBackoff}
	for began, timeout := time.Now(), firstAttemptTimeout; db.open.Err() == nil; {
		limited, cancel := context.WithTimeout(ctx, timeout)
		err := attempt(limited)
		hung := limited.Err() != nil
		cancel()
		switch {
		case err == nil:
			return nil
		case db.open.Err() != nil:
			continue
		case ctx.Err() != nil:
			return ctx.Err()
		case !mayPass(err) || time.Since(began) > maxPause:
			return oneLine(err)
		case hung:
			timeout = min(2*timeout, longestAttemptTimeout)
		}
		db.troubled(oneLine(err))
		db.pool.Reset() // The idle connections may be as dead, or lead to a server that is no longer the primary.
		if err := backoff.Sleep(ctx); err != nil && db.open.Err() == nil {
			return err
		}
	}
	return context.Cause(db.open)
}

func (db *database) troubled(err error) {
	if db.trouble.Swap(&err) == nil {
		db.log.Warn("waiting for the database", "error", err)
	}
}

func (db *database) recovered() {
	if db.trouble.Load() != nil && db.trouble.Swap(nil) != nil {
		db.log.Info("the database answers again")
	}
}

// mayPass is false for a fault in one statement's own data, which would hold up its lane for nothing. All else is
// waited for: an operator may yet make room, or put a password or an address right.
func mayPass(err error) bool {
	const dataException, integrityViolation, limitExceeded, internalError = "22", "23", "54", "XX"
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return !ok || !slices.Contains([]string{dataException, integrityViolation, limitExceeded, internalError}, refusal.Code[:min(2, len(refusal.Code))])
}

// unprepared is the setting of a URL with which pgx leaves no statement on a connection.
const unprepared = "default_query_exec_mode=cache_describe"

// blamesPooler is for a failure that comes when a connection leads now to one session, and now to another.
func blamesPooler(err error) bool {
	const preparedTwice, notPrepared = "42P05", "26000"
	return codeOf(err) == preparedTwice || codeOf(err) == notPrepared
}

// oneLine hides the kind of a failure too: that an attempt has timed out says nothing of its caller's context.
func oneLine(err error) error {
	text := region.Escape(err.Error())
	if blamesPooler(err) {
		text = "a pooler does not keep prepared statements; use its session mode, or add " + unprepared + " to the URL: " + text
	}
	return errors.New(text)
}
