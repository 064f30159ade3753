package master

import (
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// A steadyClock ages what the master keeps for its callers: outcomes, restores and stagings. By the
// wall clock, a jump forward would end all of them under their callers, and a jump back keep them
// for as long. This one goes on from the latest time in the journal, at the monotonic clock's rate.
// So it never makes anything older than it is, whatever the masters' clocks say.
type steadyClock struct {
	resumed    time.Time
	fromMillis int64
}

func resumeClock(s *state) steadyClock {
	c := steadyClock{resumed: time.Now()}
	for _, outcome := range records[wire.Outcome](s, keyOutcome, "") {
		c.fromMillis = max(c.fromMillis, outcome.GetTime())
	}
	for _, prefix := range []string{keyRenewed, keyStaged} {
		for _, heard := range records[wire.Heard](s, prefix, "") {
			c.fromMillis = max(c.fromMillis, heard.GetTime())
		}
	}
	return c
}

func (c steadyClock) nowMillis() int64 { return c.fromMillis + time.Since(c.resumed).Milliseconds() }

func (c steadyClock) since(millis int64) time.Duration {
	return time.Duration(c.nowMillis()-millis) * time.Millisecond
}
