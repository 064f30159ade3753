package soak

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/region"
)

// A mixture has each master and region server begin as the first release, and come back from a fault as either that or this code.
type mixture struct {
	release string // its program; empty once no more are to be started
	random  *rand.Rand
}

func (x *mixture) programOf(m *member) string {
	first := !m.started
	m.started, m.released = true, x.release != "" && m.role != own && (first || x.random.IntN(2) == 0)
	if m.released {
		return x.release
	}
	return program
}

// upgrade replaces the members that are of the release, and raises the format while faults go on.
func (c *campaign) upgrade(round func()) {
	c.mixture.release = ""
	for _, m := range c.members() {
		if m.released {
			terminate(c.cluster, m, nil)
			c.restart()
			c.awaitRecovery()
		}
	}
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		w := c.work
		if err := w.insist("upgrading", func() error {
			_, _, err := w.client.Admin().Upgrade(w.ctx)
			if errors.Is(err, region.ErrConflict) { // A member cannot be asked what it can do.
				return region.Errorf(region.ErrUnavailable, "%v", err)
			}
			return err
		}); err != nil {
			w.fail(err)
		}
	}()
	round()
	c.await("the upgrade", done.Load)
	c.t.Logf("%s: upgraded after %d faults", c.kind, c.total)
}
