package shard

import (
	"context"
	"errors"
	"io/fs"
	"strconv"

	"github.com/rootmeta/rootmeta/internal/store"
)

func deadPath(startCode uint64) string { return "dead/" + strconv.FormatUint(startCode, 10) }

// DeclareDead records, for good, that one incarnation of a server is over. It may be repeated.
func DeclareDead(ctx context.Context, s store.Store, startCode uint64) error {
	return withKind(store.UnlessExists(s.Create(ctx, deadPath(startCode), nil)))
}

// IsDead reports whether [DeclareDead] has been called for startCode.
func IsDead(ctx context.Context, s store.Store, startCode uint64) (bool, error) {
	_, err := s.Get(ctx, deadPath(startCode))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, withKind(err)
}

// ForgetDead removes the notice for a start code that no server ever had. If that fails, it only takes up room.
func ForgetDead(ctx context.Context, s store.Store, startCode uint64) {
	_ = s.Delete(ctx, deadPath(startCode))
}
