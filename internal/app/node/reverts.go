package node

import (
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// revertsNoted keeps a revert, which is a request for each object, from flooding the audit trail. The zero value is ready.
type revertsNoted struct {
	mu    sync.Mutex
	since time.Time
	noted map[[3]string]bool // by user, table and outcome
}

// first reports whether an event is the first of its kind in this minute.
func (r *revertsNoted) first(e *wire.AuditEvent) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.since) > time.Minute {
		r.since, r.noted = time.Now(), map[[3]string]bool{}
	}
	kind := [3]string{e.GetUser(), e.GetSubject(), e.GetOutcome()}
	seen := r.noted[kind]
	r.noted[kind] = true
	return !seen
}
