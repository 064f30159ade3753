package postgres

// Two small files in the bucket tie it to its database:
//
//	store   the store's id, and a token that the database has too. Every node checks it, so none can use another prefix.
//	owner   the name of the database, and the cluster's coordinator. Masters check it, and only they delete bytes.
//
// A clone of the database has the same id and token, and would delete bytes that the original still names. But it is of no
// use without a coordinator of its own, and then it is not the owner.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const (
	storeFile = "store"
	ownerFile = "owner"
)

var bindSQL = advanceSQL + `,
bound AS (UPDATE rootmeta_store SET bucket = coalesce(bucket, $8) WHERE EXISTS (TABLE advanced) RETURNING bucket)
SELECT bucket FROM bound`

// bind sees that the bucket, or the lack of one, is the store's. Known is what the database has of that file, if anything.
func (s *Store) bind(ctx context.Context, known []byte) error {
	if s.bucket == nil && known != nil {
		return region.Errorf(region.ErrInvalid, "store %s keeps its large files in a bucket: give the same --bucket as to its other nodes", region.Escape(s.where))
	} else if s.bucket == nil {
		return nil
	}
	ours := fmt.Appendf(nil, "%x ", s.id)
	if known == nil {
		if err := store.UnlessExists(s.bucket.Create(ctx, storeFile, fmt.Appendf(nil, "%s%x\n", ours, newNonce()))); err != nil {
			return err
		}
	}
	found, err := s.bucket.Get(ctx, storeFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if known == nil && bytes.HasPrefix(found, ours) {
		if err := s.chore(ctx, bindSQL, func(rows pgx.Rows) error { return rows.Scan(&known) }, found); err != nil {
			return err
		}
	}
	if known == nil || !bytes.Equal(found, known) {
		return region.Errorf(region.ErrInvalid, "%s is not the bucket of store %s: check --bucket; each store needs a prefix of its own, and all its nodes the same",
			region.Escape(s.bucket.String()), region.Escape(s.where))
	}
	return nil
}

// Own is for a master of the cluster at a coordinator's address. From then on this process sweeps the bytes of deleted
// files. It fails if the bucket belongs to another copy of the database.
func (s *Store) Own(ctx context.Context, coordinator string) error {
	if s.bucket != nil {
		owner := fmt.Appendf(nil, "database %s, of the cluster at %s\n", s.pool.Config().ConnConfig.Database, coordinator)
		if err := store.UnlessExists(s.bucket.Create(ctx, ownerFile, owner)); err != nil {
			return err
		}
		found, err := s.bucket.Get(ctx, ownerFile)
		if err != nil {
			return err
		}
		if !bytes.Equal(found, owner) {
			return region.Errorf(region.ErrInvalid, "%s belongs to %.512s: if that has moved here, delete %[1]s/%[3]s; if this is a copy, give it a copy of the prefix without that file",
				region.Escape(s.bucket.String()), region.Escape(string(bytes.TrimSpace(found))), ownerFile)
		}
	}
	s.sweeping.Go(s.keepSweeping)
	return nil
}
