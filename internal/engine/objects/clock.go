package objects

import (
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/method"
)

// trustedAfter is the uptime from which a process believes the clock that it started with.
const trustedAfter = 10 * time.Minute

// A clock is for what may not happen too soon, such as the expiry of a receipt. The wall clock may jump either way,
// and come back. So a jump is believed only once it has lasted a day, and until then both times may be true.
type clock struct {
	mu    sync.Mutex
	began time.Time // has a monotonic reading
	// These are the wall clock's time at uptime 0: as it is believed, and as it has seemed since some uptime.
	origin, seeming time.Time
	since           time.Duration
}

func newClock() *clock {
	now := time.Now()
	return &clock{began: now, origin: now.Round(0), seeming: now.Round(0)}
}

// bounds returns the earliest and the latest that it may be now.
func (c *clock) bounds() (earliest, latest time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	return c.at(now.Round(0), now.Sub(c.began))
}

// steady returns the time as it is believed.
func (c *clock) steady() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.origin.Add(time.Since(c.began))
}

// at needs mu.
func (c *clock) at(wall time.Time, uptime time.Duration) (earliest, latest time.Time) {
	if origin := wall.Add(-uptime); origin.Sub(c.seeming).Abs() > time.Minute {
		c.seeming, c.since = origin, uptime
	} else if uptime-c.since >= method.Remembered {
		c.origin = c.seeming
	}
	if earliest, latest = wall, c.origin.Add(uptime); latest.Before(earliest) {
		earliest, latest = latest, earliest
	}
	if uptime < trustedAfter {
		earliest = time.Time{}
	}
	return earliest, latest
}
