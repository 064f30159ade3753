package master

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// attemptTimeout bounds one call to the owner of a system region, which may have to load it first.
const attemptTimeout = 10 * time.Second

// An ownerCall is a call, safe to repeat, to the server of a route.
type ownerCall func(context.Context, region.Route, grpc.ClientConnInterface) error

// atOwner makes a call to whoever owns a key, until one answers. It fails if the region is
// damaged, or if the answer is one that trying again would not change.
func (r *reign) atOwner(ctx context.Context, table, key string, call ownerCall) error {
	var final error
	// A failure to open may pass, so it is believed only after a whole try. But recovery will come
	// back, and has other rows to see to.
	impatient := isRecovery(ctx)
	err := persist(ctx, func() error {
		if impatient {
			if final = r.checkOpens(ctx, table, key); final != nil {
				return nil
			}
		}
		impatient = true
		final = r.client.Table(table).Do(ctx, key, func(ctx context.Context, route region.Route) error {
			return r.attempt(ctx, route, call)
		})
		for _, kind := range []error{region.ErrDamaged, region.ErrNoRow, region.ErrNoTable, region.ErrInvalid} {
			if errors.Is(final, kind) {
				return nil
			}
		}
		return final
	})
	if err != nil {
		return err
	}
	return final
}

// An unopened error is about a region of an index that has no server, because it failed to open.
type unopened struct {
	error
	end string
}

func (u unopened) Unwrap() error { return u.error }

// checkOpens takes a region of an index that has failed to open for a damaged one.
func (r *reign) checkOpens(ctx context.Context, table, key string) error {
	for _, v := range records[wire.Vacancy](r.state, keyVacancy, "") {
		if v.GetTable() != table || !region.IsIndex(table) {
			continue
		}
		row, found, _ := r.rowBefore(ctx, table, meta.Probe(table, key)) // The call itself meets the same error.
		if why := v.GetReasons()[row.Hash()]; found && row.Contains(key) && row.Server == "" && why != "" {
			return unopened{region.Errorf(region.ErrDamaged, "%s failed to open on %s", row.Name(), why), row.End}
		}
	}
	return nil
}

// attempt gives up on a frozen server as soon as it is declared dead. A call that a change or a
// recovery waits for counts towards that verdict; one that only tidies or reports does not.
func (r *reign) attempt(ctx context.Context, route region.Route, call ownerCall) error {
	s := r.roster.get(route.StartCode)
	if s == nil || s.dead() {
		return region.Errorf(region.ErrStaleRoute, "%s is being recovered from %s", route.Name(), region.Escape(route.Server))
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	defer context.AfterFunc(s.alive, cancel)()
	if jobOf(ctx) != nil || isRecovery(ctx) {
		r.roster.update(s, func(v *vitals) { v.unanswered = time.Now() })
	}
	err := call(ctx, route, r.pool.Conn(route.Server))
	if err == nil {
		r.roster.update(s, func(v *vitals) { v.unanswered = time.Time{} })
	}
	if errors.Is(err, region.ErrUnknownOutcome) || errors.Is(err, region.ErrConflict) || (err != nil && ctx.Err() != nil) {
		return region.Errorf(region.ErrUnavailable, "%s: %v", route.Name(), err)
	}
	return err
}
