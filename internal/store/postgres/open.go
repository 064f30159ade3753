package postgres

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const (
	openTimeout, closeTimeout = 20 * time.Second, time.Second
	// connectTimeout is for each host of a URL, unless that gives one.
	connectTimeout = 2 * time.Second
	// maxTransfers is how many large files a process moves at once.
	maxTransfers = 3
)

var (
	errNoSync   = errors.New("the database has fsync off, so a loss of power would lose acknowledged writes: turn it on")
	errStandby  = errors.New("the database is a standby: name its primary")
	errReadOnly = errors.New("the database has default_transaction_read_only on: turn it off, or name the primary")
	errShunned  = errors.New("a statement has hung there")
	errClosed   = errors.New("the store is closed")
)

// Names reports whether a location is that of a database.
func Names(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// Open opens the store at a URL, and makes its tables if they are missing. The bucket may be nil.
func Open(ctx context.Context, location string, bucket store.Store, log *slog.Logger) (*Store, error) {
	config, err := parse(location)
	if err != nil {
		return nil, err
	}
	c := config.ConnConfig
	db := &database{where: "postgres://" + net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))) + "/" + cmp.Or(c.Database, c.User), log: log}
	c.ValidateConnect = db.refuseUnsafe
	if db.pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, db.explain(err)
	}
	db.open, db.end = context.WithCancelCause(context.Background())
	s := &Store{
		database: db, bucket: bucket, transfers: semaphore.NewWeighted(maxTransfers),
		creates: newLane(db, createLane, 4096, 1<<20, create),
		gets:    newLane(db, getLane, 256, 0, get),
		lists:   newLane(db, listLane, 128, 0, list),
		deletes: newLane(db, deleteLane, 128, maxDeletedNames, remove),
		chores:  newLane(db, choreLane, 1, 0, runChore),
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	known, err := db.joinSomewhere(ctx)
	if err != nil {
		err = db.explain(err)
	} else {
		err = s.bind(ctx, known)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// parse quotes nothing of a URL that it cannot make out, since any part of that may be of the password.
func parse(location string) (*pgxpool.Config, error) {
	if !isClear(location) {
		return nil, region.Errorf(region.ErrInvalid, "bad store: write postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE&NAME=VALUE; "+
			"within any of those, write a space as %%20, @ as %%40, / as %%2F, ? as %%3F, # as %%23 and %% as %%25")
	}
	config, err := pgxpool.ParseConfig(location)
	if err != nil {
		why := "a setting is wrong"
		if bad, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			bad.ConnString = ""
			why = strings.TrimPrefix(bad.Error(), "cannot parse ``: ")
		}
		return nil, region.Errorf(region.ErrInvalid, "bad store: check the postgres:// URL and the PG variables: %s", region.Escape(why))
	}
	config.MaxConns = lanes + maxTransfers
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sessionSQL)
		return err
	}
	c := config.ConnConfig
	c.ConnectTimeout, c.OnNotice = cmp.Or(c.ConnectTimeout, connectTimeout), noteWarning
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "rootmeta")
	return config, nil
}

// clearURL has each mark only where it belongs. So no part of a password can be taken for a host, a database or
// another setting, all of which errors quote.
var clearURL = regexp.MustCompile(`^postgres(ql)?://([^@/?#\s]*@)?` + hostPattern + `(,` + hostPattern + `)*(/[^?#@=\s]*)?(\?[^?#@\s]*)?$`)

const hostPattern = `(\[[^]@/?#\s]*]|[^:,@/?#=\s]*)(:\d*)?`

// strayEscape is a % that begins no escape.
var strayEscape = regexp.MustCompile(`%([^[:xdigit:]]|.[^[:xdigit:]]|.?$)`)

func isClear(location string) bool {
	return clearURL.MatchString(location) && !strayEscape.MatchString(location)
}

// refuseUnsafe also makes pgx go on to the next host of a URL that has several.
func (db *database) refuseUnsafe(ctx context.Context, conn *pgconn.PgConn) error {
	if shunned := db.shunned.Load(); shunned != nil && *shunned == conn.Conn().RemoteAddr().String() {
		return errShunned
	}
	results, err := conn.Exec(ctx, `SELECT pg_is_in_recovery(), current_setting('fsync')::bool, current_setting('transaction_read_only')::bool`).ReadAll()
	switch {
	case err != nil:
		return err
	case string(results[0].Rows[0][0]) == "t":
		return errStandby
	case string(results[0].Rows[0][1]) != "t":
		return errNoSync
	case string(results[0].Rows[0][2]) == "t":
		return errReadOnly
	}
	return nil
}

const joinSQL = `
WITH joined AS (
	INSERT INTO rootmeta_counters SELECT $1, lane, 0 FROM generate_series(0, $2 - 1) AS lane RETURNING ` + synchronousSQL + `
)
SELECT id, life, bucket FROM rootmeta_store`

// joinSomewhere gets past a server that hangs.
func (db *database) joinSomewhere(ctx context.Context) (bucket []byte, err error) {
	for timeout := firstAttemptTimeout; ; timeout *= 2 {
		limited, cancel := context.WithTimeout(ctx, timeout)
		bucket, err = db.join(limited)
		hung := limited.Err() != nil
		if cancel(); err == nil || !hung || ctx.Err() != nil {
			return bucket, err
		}
		db.pool.Reset()
	}
}

// join gives the process its counters, and returns what the store knows of its bucket.
func (db *database) join(ctx context.Context) (bucket []byte, err error) {
	const undefinedTable = "42P01"
	db.process = newNonce() // An earlier attempt may have been committed.
	scan := func(rows pgx.Rows) error { return rows.Scan(&db.id, &db.life, &bucket) }
	found, err := db.query(ctx, joinSQL, scan, db.process, lanes)
	if codeOf(err) == undefinedTable {
		_, schemaErr := db.pool.Exec(ctx, schemaSQL) // It fails if another process was quicker.
		if found, err = db.query(ctx, joinSQL, scan, db.process, lanes); codeOf(err) == undefinedTable {
			err = cmp.Or(schemaErr, err)
		}
	}
	if err == nil && !found {
		return nil, region.Errorf(region.ErrDamaged, "store %s: the table rootmeta_store is empty", region.Escape(db.where))
	}
	return bucket, err
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// explain names the cause of a failed start, and what to do about it.
func (db *database) explain(err error) error {
	const badLogin, noPrivilege, noDatabase, noSchema, tablesDiffer = "28", "42501", "3D000", "3F000", "42"
	where, cause := region.Escape(db.where), err
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		cause = refusal
	}
	switch code := codeOf(err); {
	case errors.Is(err, region.ErrDamaged):
		return err
	case errors.Is(err, errNoSync):
		return region.Errorf(region.ErrInvalid, "store %s is refused: %v", where, errNoSync)
	case errors.Is(err, errReadOnly): // A hosted database is so while its disk is full.
		return region.Errorf(region.ErrUnavailable, "store %s is refused: %v", where, errReadOnly)
	case errors.Is(err, errStandby): // It may be about to be promoted.
		return region.Errorf(region.ErrUnavailable, "store %s is refused: %v", where, errStandby)
	case strings.HasPrefix(code, badLogin), code == noPrivilege:
		return region.Errorf(region.ErrDenied, "store %s denied access; check the role and its password, and that it owns the database or a schema: %v", where, oneLine(cause))
	case blamesPooler(err):
		return region.Errorf(region.ErrInvalid, "cannot use store %s: %v", where, oneLine(cause))
	case code == noDatabase, code == noSchema, strings.HasPrefix(code, tablesDiffer):
		return region.Errorf(region.ErrInvalid, "cannot use store %s; it needs an empty database, or schema, that its role owns: %v", where, oneLine(cause))
	}
	return region.Errorf(region.ErrUnavailable, "cannot reach store %s: %v", where, oneLine(cause))
}

// Close fails the calls that are under way. If the database cannot be reached, the process's counters stay there.
func (s *Store) Close() error {
	s.end(errClosed)
	s.sweeping.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if s.life > 0 && s.trouble.Load() == nil {
		_, _ = s.pool.Exec(ctx, `DELETE FROM rootmeta_counters WHERE process = $1`, s.process) // They are five small rows.
	}
	go func() { // For a server that hangs, pgx waits a quarter of a minute.
		defer cancel()
		s.pool.Close()
	}()
	<-ctx.Done()
	return nil
}
