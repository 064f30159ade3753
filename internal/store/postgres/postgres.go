// Package postgres is a [store.Store] in a PostgreSQL database: a table of files, in which the calls that wait in one
// process share a statement. The bytes of large files are apart, in another table or in a bucket.
//
// Every statement, even one that only reads, is a commit: it advances a counter of this process, on condition that all of
// the process's counters are where it last saw them. See lane.go. That one rule gives the store its promises:
//
//   - What a call has seen is on the synchronous standbys, for the commit has waited for them. So "it exists" is
//     durable, and a primary that has been deposed answers nothing, and renews no lease.
//   - A statement whose reply was lost is settled by making it again. So a restart of the database is a pause.
//   - A database that has gone back in time is noticed by any process that has lost a commit. See rewind.go.
//
// Each commit is one statement. In a longer transaction, a client that froze would hold the name of a fence for good.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/store"
)

// maxInlineBytes is the size of the largest file whose bytes are in its row. A larger one would hold up the journals.
const maxInlineBytes = 256 << 10

// A Store is one process's handle on a database.
type Store struct {
	*database
	bucket    store.Store // may be nil
	transfers *semaphore.Weighted
	sweeping  sync.WaitGroup

	creates *lane[creation]
	gets    *lane[reading]
	lists   *lane[listing]
	deletes *lane[deletion]
	chores  *lane[chore]
}

// A nonce tells one Create from all others.
type nonce = [16]byte

func newNonce() (n nonce) {
	_, _ = rand.Read(n[:]) // It cannot fail.
	return n
}

// String returns the location, without its password.
func (s *Store) String() string { return s.where }

func (s *Store) failure(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: s.where + "/" + name, Err: err}
}

type creation struct {
	name  string
	data  []byte // nil for a large file
	nonce nonce

	created, swept bool
}

// Create implements [store.Store].
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	if err := store.Admit(ctx, name); err != nil {
		return err
	}
	c := creation{name: name, nonce: newNonce()}
	if len(data) <= maxInlineBytes {
		c.data = append([]byte{}, data...) // The statement may outlive this call.
	} else if err := s.upload(ctx, c.nonce, data); err != nil {
		return s.failure("create", name, err)
	}
	c, err := s.creates.do(ctx, c, len(c.data))
	switch {
	case err != nil:
	case c.swept:
		err = errors.New("its bytes were swept before it was published")
	case !c.created:
		err = fs.ErrExist
	}
	return s.failure("create", name, err)
}

// Fencing rests on the primary key alone. Rows go in in order of name, so that two statements cannot deadlock.
//
// A row in the way may be this very call's, from an attempt whose reply was lost. The nonce tells. It is
// compared by DO UPDATE, since only that sees a row which was committed after the statement began.
//
// A large file is published only while its blob is there and is not being swept, and the lock keeps it so.
var createSQL = advanceSQL + `,
blobs AS (
	SELECT nonce FROM rootmeta_blobs WHERE nonce = ANY ($12::uuid[]) AND NOT doomed AND EXISTS (TABLE advanced) FOR UPDATE
), created AS (
	INSERT INTO rootmeta_files AS f (dir, base, nonce, data)
	SELECT * FROM unnest($8::text[], $9::text[], $10::uuid[], $11::bytea[]) AS new (dir, base, nonce, data)
	WHERE EXISTS (TABLE advanced) AND (data IS NOT NULL OR nonce IN (TABLE blobs))
	ON CONFLICT (dir, base) DO UPDATE SET nonce = f.nonce WHERE f.nonce = excluded.nonce
	RETURNING nonce
), published AS (
	UPDATE rootmeta_blobs SET expires = NULL WHERE nonce = ANY ($12) AND nonce IN (TABLE created)
)
SELECT ARRAY (SELECT unnest($10) EXCEPT ALL TABLE created), ARRAY (SELECT unnest($12) EXCEPT ALL TABLE blobs) FROM advanced`

func create(ctx context.Context, commit commit, batch []*creation) error {
	slices.SortStableFunc(batch, func(a, b *creation) int { return strings.Compare(a.name, b.name) })
	var names names
	nonces, data, large := make([]nonce, 0, len(batch)), make([][]byte, 0, len(batch)), []nonce{}
	first := make([]*creation, 0, len(batch)) // The others of one name lose.
	for i, c := range batch {
		if i > 0 && batch[i-1].name == c.name {
			continue
		}
		names.add(c.name)
		first, nonces, data = append(first, c), append(nonces, c.nonce), append(data, c.data)
		if c.data == nil {
			large = append(large, c.nonce)
		}
	}
	var refused, swept []nonce
	err := commit(ctx, createSQL, func(rows pgx.Rows) error { return rows.Scan(&refused, &swept) }, names.dirs, names.bases, nonces, data, large)
	if err != nil {
		return err
	}
	for i, c := range batch {
		if len(first) > 0 && first[0] == c {
			c.created, c.swept, first = !slices.Contains(refused, c.nonce), slices.Contains(swept, c.nonce), first[1:]
		} else {
			c.swept = batch[i-1].swept
		}
	}
	return nil
}

// names are those of files, as the table has them. A directory ends in a slash, unless it is the top.
type names struct{ dirs, bases []string }

func (n *names) add(name string) {
	dir, base := path.Split(name)
	n.dirs, n.bases = append(n.dirs, dir), append(n.bases, base)
}

type deletion struct{ names []string }

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := store.Admit(ctx, name); err != nil {
			return err
		}
	}
	for some := range slices.Chunk(names, maxDeletedNames) {
		if _, err := s.deletes.do(ctx, deletion{slices.Clone(some)}, len(some)); err != nil {
			return s.failure("delete", some[0], err)
		}
	}
	return nil
}

const maxDeletedNames = 2048

// The bytes of a large file are left to the sweep. In a bucket they stay for a while, since a database that
// goes back in time would name them again.
var deleteSQL = advanceSQL + `,
deleted AS (
	DELETE FROM rootmeta_files f USING unnest($8::text[], $9::text[]) AS old (dir, base)
	WHERE f.dir = old.dir AND f.base = old.base AND EXISTS (TABLE advanced)
	RETURNING nonce, data IS NULL AS large
), released AS (
	UPDATE rootmeta_blobs SET expires = CASE WHEN data IS NULL THEN now() + ` + bucketGrace + ` ELSE now() END
	WHERE nonce = ANY (ARRAY (SELECT nonce FROM deleted WHERE large))
)
SELECT FROM advanced`

func remove(ctx context.Context, commit commit, batch []*deletion) error {
	var all []string
	for _, d := range batch {
		all = append(all, d.names...)
	}
	slices.Sort(all)
	var names names
	for _, name := range all {
		names.add(name)
	}
	return commit(ctx, deleteSQL, nil, names.dirs, names.bases)
}
