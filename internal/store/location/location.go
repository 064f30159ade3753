// Package location opens the store that a user names. It is apart so that only the program links the AWS SDK.
package location

import (
	"context"
	"strings"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/s3"
	"github.com/rootmeta/rootmeta/region"
)

// Open opens "s3://BUCKET/PREFIX", or a directory, which it creates if need be.
func Open(ctx context.Context, location string) (store.Store, error) {
	switch {
	case location == "":
		return nil, region.Errorf(region.ErrInvalid, "no store given: name a directory or s3://BUCKET/PREFIX")
	case strings.HasPrefix(location, s3.Scheme):
		return s3.Open(ctx, location)
	case strings.Contains(location, "://"):
		return nil, region.Errorf(region.ErrInvalid, "bad store %s: name a directory or s3://BUCKET/PREFIX", region.Escape(location))
	}
	return store.OpenDirectory(location)
}
