package member

import (
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

// A new master waits for every server to report, so the pauses between attempts stay short.
const (
	minPause = 20 * time.Millisecond
	maxPause = 100 * time.Millisecond
)

func newBackoff() *wait.Backoff { return &wait.Backoff{First: minPause, Longest: maxPause} }

// transient reports whether the same call might succeed later.
func transient(err error) bool {
	return !errors.Is(err, region.ErrConflict) && !errors.Is(err, region.ErrInvalid) && !errors.Is(err, region.ErrDenied)
}
