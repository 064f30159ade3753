package servers

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/region"
)

// presenceEvery is how often the presence of a dead server is looked for, while its lease is waited out.
const presenceEvery = 5 * time.Millisecond

// declareDead ends an incarnation.
func (ro *Roster) declareDead(s *Server, why string, mayHoldLease bool) {
	already := false
	ro.update(s, func(*Status) {
		already = s.Dead()
		s.die()
	})
	if already {
		return
	}
	ro.log.Info("server is dead", "server", region.Escape(s.Name), "start_code", s.StartCode, "reason", why)
	ro.workers.Go(func(ctx context.Context) {
		if mayHoldLease && ro.state.NoteDeath() != nil || ro.save(s) != nil || job.RetryUntilDone(ctx, func() error { return shard.DeclareDead(ctx, ro.store, s.StartCode) }) != nil {
			return
		}
		if mayHoldLease && ro.awaitLease(ctx, s) != nil {
			return
		}
		close(s.gone)
		ro.changed.Notify()
	})
}

// awaitLease returns once a server whose death is on notice holds no lease. That takes the length of one, and a
// tenth more for clocks that run at different rates; unless the kernel shows sooner that the incarnation has ended.
func (ro *Roster) awaitLease(ctx context.Context, s *Server) error {
	status := ro.StatusOf(s)
	left := status.lease + status.lease/10
	for end := time.Now().Add(left); status.present && left > presenceEvery; left = time.Until(end) {
		if present, err := store.Present(ro.store, s.StartCode); err == nil && !present {
			return nil
		}
		if err := wait.Sleep(ctx, presenceEvery); err != nil {
			return err
		}
	}
	return wait.Sleep(ctx, left)
}

// EndRowStores declares every server of the row store dead, and returns once none can serve.
func (ro *Roster) EndRowStores(ctx context.Context, why string) error {
	all := ro.List(func(s Snapshot) bool { return s.RowStore })
	for _, s := range all {
		ro.declareDead(s.Server, why, true)
	}
	for _, s := range all {
		if err := s.AwaitGone(ctx); err != nil {
			return err
		}
	}
	return nil
}
