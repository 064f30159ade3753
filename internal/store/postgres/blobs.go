package postgres

// A large file's bytes are a blob: a row of rootmeta_blobs, under the file's nonce, which is never used again. The row
// has the bytes, or else the bucket has them under that nonce. The file's own row only points there.
//
//	1. The blob's row is made, and will expire unless it is published.
//	2. The bytes are uploaded, if they are for the bucket.
//	3. The file's row is made, and the blob ceases to expire, in one statement.
//	4. The file's row is deleted, and the blob expires again, in one statement.
//	5. A sweep dooms the blob, and only when that is committed deletes its bytes and then its row.
//
// Step 3 fails for a blob that is doomed or gone. So however long a writer pauses, no file names bytes that are swept.
// The writer then begins again, as it does when a crash of the database has undone step 1.

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// An upload has this long to be published, and the bucket keeps a deleted file's bytes for as long.
	bucketGrace = `interval '1 hour'`

	sweepEvery    = 10 * time.Second
	maxSweptBlobs = 256
	maxUploads    = 4
)

var errSwept = errors.New("its bytes were swept before it was published")

func blobName(n nonce) string { return "blobs/" + hex.EncodeToString(n[:]) }

// The commit that publishes a blob makes it durable too, and fails on a server that lacks it. So this one need not wait.
const uploadSQL = `
INSERT INTO rootmeta_blobs (nonce, data, expires) VALUES ($1, $2, now() + ` + bucketGrace + `)
ON CONFLICT DO NOTHING RETURNING set_config('synchronous_commit', 'off', true)`

func (s *Store) upload(ctx context.Context, n nonce, data []byte) error {
	inRow := data
	if s.bucket != nil {
		inRow = nil
	}
	err := s.bulk(ctx, func(ctx context.Context) error {
		_, err := s.query(ctx, uploadSQL, nil, n, inRow)
		return err
	})
	if err != nil || s.bucket == nil {
		return err
	}
	return s.bucket.Create(ctx, blobName(n), data)
}

// discard deletes bytes that will never be published, and that may have no row left to lead a sweep to them.
func (s *Store) discard(ctx context.Context, n nonce) {
	if s.bucket != nil {
		_ = s.bucket.Delete(ctx, blobName(n)) // At worst they stay.
	}
}

var findBlobSQL = advanceSQL + `
SELECT nonce IS NOT NULL, data FROM advanced LEFT JOIN rootmeta_blobs ON nonce = $8`

// download needs no commit, since the bytes under a nonce never change. But only a commit shows that there are
// none: a deposed primary lacks the latest.
func (s *Store) download(ctx context.Context, n nonce) (data []byte, err error) {
	var found bool
	err = s.bulk(ctx, func(ctx context.Context) (err error) {
		found, err = s.query(ctx, `SELECT data FROM rootmeta_blobs WHERE nonce = $1`, func(rows pgx.Rows) error { return rows.Scan(&data) }, n)
		return err
	})
	if err == nil && !found {
		var exists bool
		var inRow []byte // The statement may outlive this call.
		if err = s.chore(ctx, findBlobSQL, func(rows pgx.Rows) error { return rows.Scan(&exists, &inRow) }, n); err == nil {
			found, data = exists, inRow
		}
	}
	switch {
	case err != nil || data != nil:
		return data, err
	case !found:
		return nil, fs.ErrNotExist
	case s.bucket == nil:
		return nil, errors.New("its bytes are in a bucket: start this node again with --bucket")
	}
	return s.bucket.Get(ctx, blobName(n))
}

// bulk leaves each lane a connection, however many large files are on their way.
func (s *Store) bulk(ctx context.Context, attempt func(context.Context) error) error {
	if err := s.transfers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.transfers.Release(1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()
	return s.retry(ctx, attempt)
}

// lostBytes also says that the file is missing, so that whoever can do without one, as a repair can, goes on.
func (s *Store) lostBytes(name string, n nonce) error {
	where := "rootmeta_blobs has no " + hex.EncodeToString(n[:])
	if s.bucket != nil {
		where = "there is no " + s.bucket.String() + "/" + blobName(n)
	}
	return &region.Error{Kind: errors.Join(region.ErrDamaged, fs.ErrNotExist), Message: region.Escape(s.where + "/" + name + " has lost its bytes: " + where)}
}

// A process that was started before the store had a bucket leaves the blobs in it to others.
var doomSQL = advanceSQL + `,
doomed AS (
	UPDATE rootmeta_blobs SET doomed = true
	WHERE expires <= now() AND EXISTS (TABLE advanced)
		AND nonce = ANY (ARRAY (SELECT nonce FROM rootmeta_blobs WHERE expires <= now() AND (data IS NOT NULL OR $8) LIMIT $9))
	RETURNING nonce, data IS NULL AS in_bucket
)
SELECT ARRAY (SELECT nonce FROM doomed), ARRAY (SELECT nonce FROM doomed WHERE in_bucket) FROM advanced`

var forgetSQL = advanceSQL + `,
forgotten AS (DELETE FROM rootmeta_blobs WHERE nonce = ANY ($8::uuid[]) AND doomed AND EXISTS (TABLE advanced))
SELECT FROM advanced`

// sweep deletes the blobs that have expired.
func (s *Store) sweep(ctx context.Context) error {
	for {
		var doomed, inBucket []nonce
		err := s.chore(ctx, doomSQL, func(rows pgx.Rows) error { return rows.Scan(&doomed, &inBucket) }, s.bucket != nil, maxSweptBlobs)
		if err != nil || len(doomed) == 0 {
			return err
		}
		names := make([]string, len(inBucket))
		for i, n := range inBucket {
			names[i] = blobName(n)
		}
		if len(names) > 0 {
			if err := s.bucket.Delete(ctx, names...); err != nil {
				return err
			}
		}
		if err := s.chore(ctx, forgetSQL, nil, doomed); err != nil || len(doomed) < maxSweptBlobs {
			return err
		}
	}
}

func (s *Store) keepSweeping() {
	for failing := false; wait.Sleep(s.open, sweepEvery) == nil; {
		err := s.sweep(s.open)
		if err != nil && !failing && s.open.Err() == nil {
			s.log.Warn("cannot delete the bytes of deleted files", "error", err)
		}
		failing = err != nil
	}
}

// chore is a [commit], with its retries.
func (s *Store) chore(ctx context.Context, sql string, scan func(pgx.Rows) error, arguments ...any) error {
	_, err := s.chores.do(ctx, func(ctx context.Context, commit commit) error { return commit(ctx, sql, scan, arguments...) }, 0)
	return err
}
