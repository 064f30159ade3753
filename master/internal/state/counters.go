package state

import (
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Counters hand out numbers that never repeat, provided that each is committed before it is used.
type Counters struct {
	mu                          sync.Mutex
	epoch, clock, metaID, event uint64
}

// Raise lifts each counter to at least the one given.
func (c *Counters) Raise(to *wire.Counters) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.epoch, c.clock = max(c.epoch, to.GetEpoch()), max(c.clock, to.GetClock())
	c.metaID, c.event = max(c.metaID, to.GetMetaId()), max(c.event, to.GetEvent())
}

// RestoreEpoch makes every later epoch higher than a savepoint's. The limit on a raise is the time
// in microseconds. A fixed one would not do: after a raise to just that, the cluster's own
// savepoints would be past it for ever. Time soon overtakes any count of assignments.
func (c *Counters) RestoreEpoch(epoch uint64, now time.Time) error {
	if limit := max(c.Drawn().GetEpoch(), uint64(max(now.UnixMicro(), 0))); epoch > limit {
		return region.Errorf(region.ErrInvalid, "the savepoint's epoch %d is too high; the limit is now %d, and rises with the master's clock", epoch, limit)
	}
	c.Raise(&wire.Counters{Epoch: epoch})
	return nil
}

// Drawn returns the highest numbers so far.
func (c *Counters) Drawn() *wire.Counters {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &wire.Counters{Epoch: c.epoch, Clock: c.clock, MetaId: c.metaID, Event: c.event}
}

func (c *Counters) draw(counter *uint64, n int) (first uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*counter += uint64(n)
	return *counter - uint64(n) + 1
}

// Epochs draws n epochs in a row.
func (c *Counters) Epochs(n int) (first uint64) { return c.draw(&c.epoch, n) }

// Events draws the numbers of n events of the history.
func (c *Counters) Events(n int) (first uint64) { return c.draw(&c.event, n) }

// Stamp returns now in Unix milliseconds, or more if the clock has stood still or been set back.
func (c *Counters) Stamp(now time.Time) uint64 {
	c.Raise(&wire.Counters{Clock: uint64(max(now.UnixMilli()-1, 0))})
	return c.draw(&c.clock, 1)
}

// RegionID returns an id above that of every region of the table so far.
func (c *Counters) RegionID(table string, now time.Time) uint64 {
	if table == region.MetaTable {
		return c.draw(&c.metaID, 1)
	}
	return c.Stamp(now)
}
