package postgres

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/rootmeta/rootmeta/internal/store"
)

// maxReads bounds the reads of a large file that is replaced while it is being fetched.
const maxReads = 4

type reading struct {
	name string

	nonce *nonce // nil if there is no such file
	data  []byte // nil if it is large
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, name string) ([]byte, error) {
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	var missed nonce
	for range maxReads {
		r, err := s.gets.do(ctx, reading{name: name}, 0)
		switch {
		case err != nil:
			return nil, s.failure("get", name, err)
		case r.nonce == nil:
			return nil, s.failure("get", name, fs.ErrNotExist)
		case r.data != nil:
			return r.data, nil
		case *r.nonce == missed: // The row was there before the bytes were found missing, and after.
			return nil, s.lostBytes(name, missed)
		}
		data, err := s.download(ctx, *r.nonce)
		if !errors.Is(err, fs.ErrNotExist) {
			return data, s.failure("get", name, err)
		}
		missed = *r.nonce
	}
	return nil, s.failure("get", name, errors.New("it keeps being replaced"))
}

var getSQL = advanceSQL + `
SELECT f.nonce, f.data
FROM advanced, unnest($8::text[], $9::text[]) WITH ORDINALITY AS wanted (dir, base, place)
LEFT JOIN rootmeta_files f ON f.dir = wanted.dir AND f.base = wanted.base
ORDER BY place`

func get(ctx context.Context, commit commit, batch []*reading) error {
	var names names
	for _, r := range batch {
		names.add(r.name)
	}
	return commit(ctx, getSQL, func(rows pgx.Rows) error {
		r := batch[0]
		batch = batch[1:]
		return rows.Scan(&r.nonce, &r.data)
	}, names.dirs, names.bases)
}

// The bytes are stored uncompressed, so the database reads only the part that is asked for.
const peekSQL = `
SELECT substr(coalesce(f.data, b.data), $3 + 1, $4), b.nonce
FROM rootmeta_files f LEFT JOIN rootmeta_blobs b ON b.nonce = f.nonce
WHERE f.dir = $1 AND f.base = $2`

// A finder is a bucket that can tell whether it has a file without reading it.
type finder interface {
	Has(ctx context.Context, name string) (bool, error)
}

// Peek implements [store.Peeker]. If large files are in a bucket, it takes only a limit of zero. It is no commit,
// since it promises nothing.
func (s *Store) Peek(ctx context.Context, name string, offset, limitBytes int64) (data []byte, err error) {
	bucket, finds := s.bucket.(finder)
	if s.bucket != nil && (limitBytes > 0 || !finds) {
		return nil, errors.ErrUnsupported
	}
	if err := admit(ctx, name); err != nil {
		return nil, err
	}
	dir, base := path.Split(name)
	var blob *nonce
	err = s.bulk(ctx, func(ctx context.Context) error {
		_, err := s.query(ctx, peekSQL, func(rows pgx.Rows) error { return rows.Scan(&data, &blob) }, dir, base, offset, limitBytes)
		return err
	})
	there := data != nil
	if err == nil && !there && blob != nil && finds {
		there, err = bucket.Has(ctx, blobName(*blob))
	}
	if err == nil && !there {
		err = fs.ErrNotExist
	}
	return data, s.failure("get", name, err)
}

type listing struct {
	dir   string
	names []string
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, dir string) ([]string, error) {
	prefix, err := store.AdmitDir(ctx, dir)
	if err = cmp.Or(err, checkName(dir)); err != nil {
		return nil, err
	}
	l, err := s.lists.do(ctx, listing{dir: prefix}, 0)
	if len(l.names) == 0 {
		return nil, s.failure("list", dir, err)
	}
	slices.Sort(l.names)
	return l.names, nil
}

// A listing is one snapshot, and costs what it returns. It finds each subdirectory by one step in the index, from
// just past the last: "0" is the character after "/".
var listSQL = advanceSQL + `
SELECT ARRAY (
	WITH RECURSIVE below (dir) AS (
		SELECT min(dir) FROM rootmeta_files WHERE dir > wanted.dir
		UNION ALL
		SELECT (
			SELECT min(dir) FROM rootmeta_files
			WHERE dir >= wanted.dir || split_part(substr(below.dir, length(wanted.dir) + 1), '/', 1) || '0'
		) FROM below WHERE starts_with(below.dir, wanted.dir)
	)
	SELECT split_part(substr(dir, length(wanted.dir) + 1), '/', 1) || '/' FROM below WHERE starts_with(dir, wanted.dir)
	UNION ALL
	SELECT base FROM rootmeta_files WHERE dir = wanted.dir
)
FROM advanced, unnest($8::text[]) WITH ORDINALITY AS wanted (dir, place)
ORDER BY place`

func list(ctx context.Context, commit commit, batch []*listing) error {
	dirs := make([]string, len(batch))
	for i, l := range batch {
		dirs[i] = l.dir
	}
	return commit(ctx, listSQL, func(rows pgx.Rows) error {
		l := batch[0]
		batch = batch[1:]
		return rows.Scan(&l.names)
	}, dirs)
}
