package servers

import (
	"context"
	"errors"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

// callTimeout bounds one call to the owner of a region, which may have to load it first.
const callTimeout = 10 * time.Second

// CallOwner runs a call, safe to repeat, to a route's server, and gives up on a frozen one as soon as it
// is declared dead. An urgent call is one that a change or a recovery waits for, and counts towards that verdict.
func (ro *Roster) CallOwner(ctx context.Context, route region.Route, urgent bool, call func(context.Context) error) error {
	s := ro.Get(route.StartCode)
	if s == nil || s.Dead() {
		return region.Errorf(region.ErrStaleRoute, "%s is being recovered from %s", route.Name(), region.Escape(route.Server))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer context.AfterFunc(s.alive, cancel)()
	if urgent {
		ro.update(s, func(status *Status) { status.unanswered = time.Now() })
	}
	err := call(ctx)
	if err == nil {
		ro.update(s, func(status *Status) { status.unanswered = time.Time{} })
	}
	if errors.Is(err, region.ErrUnknownOutcome) || errors.Is(err, region.ErrConflict) || (err != nil && ctx.Err() != nil) {
		return region.Errorf(region.ErrUnavailable, "%s: %v", route.Name(), err)
	}
	return err
}

// AliveAt returns a context that ends when the built-in server at an address is dead, or nil if there has been none.
func (ro *Roster) AliveAt(address string) (alive context.Context) {
	for _, s := range ro.List(func(s Snapshot) bool { return s.Name == address && s.RowStore }) {
		if alive = s.alive; !s.Dead() {
			break
		}
	}
	return alive
}
