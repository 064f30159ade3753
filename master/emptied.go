package master

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

// A store that has been emptied looks like a new one. A master that began a term on it would found a cluster, and
// the servers would give up regions of which they have the only copy. So no term begins. One that has begun goes
// on, since a savepoint needs a master, but its commits wait.

var errStranded = errors.New("the files of the master's shard have gone")

// awaitCluster returns once the store is not known to have been emptied.
func (m *Master) awaitCluster(ctx context.Context) error {
	for said := false; m.emptied(ctx); said = true {
		if !said {
			m.config.Logger.Error("cannot lead", "error", m.cluster.Emptied())
		}
		if err := wait.Sleep(ctx, claimCheckEvery); err != nil {
			return err
		}
	}
	return nil
}

// emptied reads the store. If it cannot, the last answer stands.
func (m *Master) emptied(ctx context.Context) bool {
	return m.checkCluster(ctx) != nil && m.cluster.Emptied() != nil
}

func (m *Master) checkCluster(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, m.config.SessionTimeout)
	defer cancel()
	return m.cluster.Check(ctx)
}
