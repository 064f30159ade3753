package regionserver

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

// A new master waits for every server to report, so the pauses between attempts stay short.
const (
	leastPause = 20 * time.Millisecond
	mostPause  = 100 * time.Millisecond
)

// A backoff paces attempts. The zero value starts with the shortest pause.
type backoff struct{ last time.Duration }

func (b *backoff) wait(ctx context.Context) {
	b.last = min(max(2*b.last, leastPause), mostPause)
	sleep(ctx, b.last)
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// transient reports whether the same call might succeed later.
func transient(err error) bool {
	return !errors.Is(err, region.ErrConflict) && !errors.Is(err, region.ErrInvalid) && !errors.Is(err, region.ErrDenied)
}
