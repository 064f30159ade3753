package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

type creation struct {
	name  string
	data  []byte // nil for a large file
	nonce nonce

	created, swept bool
}

// Create implements [store.Store].
func (s *Store) Create(ctx context.Context, name string, data []byte) error {
	if err := admit(ctx, name); err != nil {
		return err
	}
	err := errSwept
	for try := 0; try < maxUploads && errors.Is(err, errSwept); try++ {
		err = s.createOnce(ctx, name, data)
	}
	return s.failure("create", name, err)
}

func (s *Store) createOnce(ctx context.Context, name string, data []byte) error {
	c := creation{name: name, nonce: newNonce()}
	if len(data) <= maxInlineBytes {
		c.data = append([]byte{}, data...) // The statement may outlive this call.
	} else if err := s.upload(ctx, c.nonce, data); err != nil {
		return err
	}
	c, err := s.creates.do(ctx, c, len(c.data))
	switch {
	case err != nil:
	case c.swept:
		s.discard(ctx, c.nonce)
		err = errSwept
	case !c.created:
		err = fs.ErrExist
	}
	return err
}

// Fencing rests on the primary key alone. Rows go in in order of name, so that two statements cannot deadlock.
//
// A row in the way may be this very call's, from an attempt whose reply was lost. The nonce tells. It is
// compared by DO UPDATE, since only that sees a row which was committed after the statement began.
const insertSQL = `
INSERT INTO rootmeta_files AS f (dir, base, nonce, data)
SELECT * FROM unnest($8::text[], $9::text[], $10::uuid[], $11::bytea[]) AS new (dir, base, nonce, data)
WHERE EXISTS (TABLE advanced) %s
ON CONFLICT (dir, base) DO UPDATE SET nonce = f.nonce WHERE f.nonce = excluded.nonce
RETURNING nonce`

// createSQL is for a batch of small files, as nearly all are. It costs the database a good deal less to start.
var createSQL = advanceSQL + `,
created AS (` + fmt.Sprintf(insertSQL, "") + `)
SELECT ARRAY (TABLE created), NULL::uuid[] FROM advanced`

// A large file is published only while its blob is there and is not being swept, and the lock keeps it so.
var publishSQL = advanceSQL + `,
blobs AS (
	SELECT nonce FROM rootmeta_blobs WHERE nonce = ANY ($10::uuid[]) AND NOT doomed AND EXISTS (TABLE advanced) FOR UPDATE
), created AS (` + fmt.Sprintf(insertSQL, "AND (data IS NOT NULL OR nonce IN (TABLE blobs))") + `
), published AS (
	UPDATE rootmeta_blobs SET expires = NULL WHERE nonce = ANY (ARRAY (TABLE created))
)
SELECT ARRAY (TABLE created), ARRAY (TABLE blobs) FROM advanced`

func create(ctx context.Context, commit commit, batch []*creation) error {
	slices.SortStableFunc(batch, func(a, b *creation) int { return strings.Compare(a.name, b.name) })
	sql, names := createSQL, names{}
	nonces, data := make(uuids, 0, len(batch)), make(pgtype.FlatArray[[]byte], 0, len(batch))
	repeats := func(i int) bool { return i > 0 && batch[i-1].name == batch[i].name } // Only the first of a name is tried.
	for i, c := range batch {
		if repeats(i) {
			continue
		}
		names.add(c.name)
		nonces, data = append(nonces, uuidOf(c.nonce)), append(data, c.data)
		if c.data == nil {
			sql = publishSQL
		}
	}
	var created, blobs uuids
	err := commit(ctx, sql, func(rows pgx.Rows) error { return rows.Scan(&created, &blobs) }, names.dirs, names.bases, nonces, data)
	if err != nil {
		return err
	}
	for i, c := range batch {
		if repeats(i) {
			c.swept = batch[i-1].swept
			continue
		}
		c.created = len(created) == len(nonces) || slices.Contains(created, uuidOf(c.nonce))
		c.swept = c.data == nil && !slices.Contains(blobs, uuidOf(c.nonce))
	}
	return nil
}

// uuids are nonces in the form that pgx encodes without reflection.
type uuids = pgtype.FlatArray[pgtype.UUID]

func uuidOf(n nonce) pgtype.UUID { return pgtype.UUID{Bytes: n, Valid: true} }
