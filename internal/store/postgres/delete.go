package postgres

import (
	"context"
	"slices"
)

type deletion struct{ names []string }

// Delete implements [store.Store].
func (s *Store) Delete(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := admit(ctx, name); err != nil {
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
