package admit

import (
	"sync/atomic"

	"github.com/rootmeta/rootmeta/region"
)

// MiB is the unit of a quota of bytes.
const MiB = 1 << 20

// A Quota bounds what is in flight, and refuses at once what would pass the bound.
type Quota struct {
	limit   int64
	used    atomic.Int64
	refusal error
}

// NewQuota returns a quota of so many units. Its refusal names whose it is, and what a unit is.
func NewQuota(whose string, units int, unit int64, what string) *Quota {
	refusal := region.Errorf(region.ErrUnavailable, "the %s is overloaded: it has its limit of %d %s", whose, units, what)
	return &Quota{limit: int64(units) * unit, refusal: refusal}
}

// Take must be followed by [Quota.Give], if it succeeds.
func (q *Quota) Take(n int64) error {
	if q.used.Add(n) > q.limit {
		q.used.Add(-n)
		return q.refusal
	}
	return nil
}

// Give returns what was taken.
func (q *Quota) Give(n int64) { q.used.Add(-n) }

// Used returns what is in flight.
func (q *Quota) Used() int64 { return q.used.Load() }
