package master

import (
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// heard adds to e that a caller has just been heard from.
func (r *reign) heard(e *edit, key string) *edit {
	return e.put(key, &wire.Heard{Time: r.clock.nowMillis()})
}

// silence returns for how long a caller has not been heard from, in this reign: it could not be before.
func (r *reign) silence(key string) time.Duration {
	var last wire.Heard
	r.state.get(key, &last)
	return min(r.clock.since(last.GetTime()), time.Since(r.began))
}
