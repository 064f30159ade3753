// Package location opens the store that a user names. It is apart so that only the program links the AWS SDK and pgx.
package location

import (
	"context"
	"log/slog"
	"regexp"
	"strings"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/postgres"
	"github.com/rootmeta/rootmeta/internal/store/s3"
	"github.com/rootmeta/rootmeta/region"
)

// A database may be named in ways that are not taken, and with a password in them. So those are never quoted.
var (
	scheme   = regexp.MustCompile(`^[A-Za-z0-9+.:-]{0,32}://`)
	database = regexp.MustCompile(`(^|\s)(host|dbname|password)\s*=|^postgres(ql)?(:|//)|^[^/:]+:[^/]+@`)
)

// Check refuses a location that is neither a directory nor in S3.
func Check(location string) error {
	switch {
	case location == "":
		return region.Errorf(region.ErrInvalid, "no store given: name a directory or s3://BUCKET/PREFIX")
	case strings.HasPrefix(location, s3.Scheme):
	case strings.Contains(location, "://"), database.MatchString(location):
		return region.Errorf(region.ErrInvalid, "bad store %s…: name a directory, s3://BUCKET/PREFIX or, for --store alone, postgres://USER@HOST/DATABASE",
			scheme.FindString(location))
	}
	return nil
}

// Open opens "s3://BUCKET/PREFIX", or a directory, which it creates if need be.
func Open(ctx context.Context, location string) (store.Store, error) {
	if err := Check(location); err != nil {
		return nil, err
	}
	if strings.HasPrefix(location, s3.Scheme) {
		return s3.Open(ctx, location)
	}
	return store.OpenDirectory(location)
}

// OpenDatabase opens a store in PostgreSQL, whose large files are in a bucket if one is named.
func OpenDatabase(ctx context.Context, location, bucket string, log *slog.Logger) (_ *postgres.Store, err error) {
	var bulk store.Store
	if bucket != "" {
		if !strings.HasPrefix(bucket, s3.Scheme) {
			return nil, region.Errorf(region.ErrInvalid, "bad --bucket: write s3://BUCKET/PREFIX")
		}
		if bulk, err = s3.Open(ctx, bucket); err != nil {
			return nil, err
		}
	}
	return postgres.Open(ctx, location, bulk, log)
}
