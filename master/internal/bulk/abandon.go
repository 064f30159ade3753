package bulk

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
)

const (
	// A caller renews every second. After displaceAfter of silence its table gives way to
	// whoever wants the name, and after abandonAfter it is dropped in any case.
	displaceAfter = 3 * time.Second
	abandonAfter  = 20 * time.Second

	renewalPollEvery = 50 * time.Millisecond
)

// Renew notes that a restore's caller is still there.
func (r *Restores) Renew(name, id string) error {
	if _, err := r.restoreOf(name, id); err != nil {
		return err
	}
	return r.state.Commit(r.state.Renewals.Heard(id))
}

// Abandon drops a table, if that restore is still filling it.
func (r *Restores) Abandon(ctx context.Context, name, id, reason string) error {
	release, err := r.locks.Acquire(ctx, keylock.ToCreateOrDrop(name)...)
	if err != nil {
		return err
	}
	defer release()
	if restore, over := r.restoreOf(name, id); over == nil {
		p := reshape.NewProcedure(ctx, change.Drop, name, reason)
		p.Uid, p.Group = restore.GetUid(), restore.GetGroup()
		return r.procedures.Begin(ctx, p, r.state.Restores.Delete(name), r.state.Plans.Delete(p.Uid))
	}
	return nil
}

// dropIfSilent gives up the restore of a table whose caller has been silent for that long.
func (r *Restores) dropIfSilent(name, id string, long time.Duration) error {
	return r.jobs.Run(func(ctx context.Context) error {
		// The caller is not expected to renew while the master is still making the table.
		release, err := r.locks.Acquire(ctx, keylock.OnName(name))
		if err != nil {
			return err
		}
		if release(); r.state.Renewals.Silence(id) < long {
			return nil
		}
		return r.Abandon(ctx, name, id, "its restore was abandoned")
	})
}

// FreeName takes a name from a restore whose caller has gone. It returns as soon as the
// caller shows that it has not; the name is then found to be taken.
func (r *Restores) FreeName(ctx context.Context, name string) error {
	for asked := time.Now(); ; {
		restore, found := r.state.Restores.Get(name)
		switch silence := r.state.Renewals.Silence(restore.GetId()); {
		case !found:
			return nil
		case silence >= displaceAfter:
			if err := r.dropIfSilent(name, restore.GetId(), displaceAfter); err != nil {
				return err
			}
			asked = time.Now()
		case silence < time.Since(asked)-displaceAfter/2:
			return nil
		}
		if err := wait.Sleep(ctx, renewalPollEvery); err != nil {
			return err
		}
	}
}

// DropAbandoned drops the tables whose callers have been silent for too long.
func (r *Restores) DropAbandoned(context.Context) {
	for name, restore := range r.state.Restores.All() {
		if r.state.Renewals.Silence(restore.GetId()) >= abandonAfter {
			_ = r.dropIfSilent(name, restore.GetId(), abandonAfter) // It fails only as the term ends.
		}
	}
}
