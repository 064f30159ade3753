package postgres

// A database goes back in time when a standby that lagged is promoted, or a backup is restored. It has then lost
// fences as well as writes, so no process may go on from what it remembers.
//
// A process that finds one of its counters behind therefore begins a new life of the store, and in the same statement makes the
// file [store.Rewound]. Every process of an earlier life stops at its next statement, whenever that comes. One that
// starts later finds the file, and is refused until a master has repaired the cluster.
//
// The finding counts only once it is committed. A deposed primary that goes on running also lacks the commits that this
// process has since made on the new one. But its standby has left it, so there the statement hangs, and is given up.

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/rootmeta/rootmeta/internal/store"
)

// The arguments are numbered as in advanceSQL. A life that is lower than this process's has been lost itself.
const diagnoseSQL = `
WITH stopped AS (
	UPDATE rootmeta_store SET life = greatest(life, $2 + 1)
	WHERE id = $1 AND (life <> $2 OR ` + behindSQL + `)
	RETURNING ` + synchronousSQL + `
), noticed AS (
	INSERT INTO rootmeta_files (dir, base, nonce, data)
	SELECT $4::text, $5::text, $3::uuid, $6::bytea FROM rootmeta_store WHERE life <= $2 AND EXISTS (TABLE stopped)
	ON CONFLICT DO NOTHING
)
SELECT EXISTS (TABLE stopped), EXISTS (SELECT FROM rootmeta_store WHERE id = $1), current_setting('fsync')::bool`

// diagnose returns why a statement has not advanced its counter.
func (db *database) diagnose(ctx context.Context) error {
	var stopped, same, syncs bool
	scan := func(rows pgx.Rows) error { return rows.Scan(&stopped, &same, &syncs) }
	_, err := db.query(ctx, diagnoseSQL, scan, db.id, db.life, db.process, "", store.Rewound, []byte{}, db.counters())
	switch {
	case err != nil:
		return err
	case stopped:
		db.end(store.RewoundError(db.where))
		return context.Cause(db.open)
	case !same:
		return errors.New("the database no longer holds this store: it was emptied, or its address leads to another")
	case !syncs:
		return errNoSync
	}
	return errors.New("the database has changed under a statement")
}

// Stopped returns a context that ends once the store is of no more use to this process. Its cause is then
// [store.ErrRewound], unless the store was closed.
func (s *Store) Stopped() context.Context { return s.open }
