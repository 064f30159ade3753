// Package systable reads and writes the system tables for the master: the routes in -ROOT- and
// .META., the catalog, the history, and the pointer to -ROOT-.
//
// It believes only owners, never a follower or a cache. Each write carries a mark, so that a region
// refuses an earlier try, or an earlier master's, that is still on its way.
package systable

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// TryTimeout bounds one try at a system row. It is also how soon a job says what holds it up.
const TryTimeout = 15 * time.Second

// Tables is the master's way to the system tables.
type Tables struct {
	client  *client.Client
	pool    *rpc.Pool
	roster  *servers.Roster
	state   *state.State
	root    *RootPointer
	writing *turns
	// recovery has other rows to see to and will come back, so it does not wait for a region that failed to open.
	recovery bool
	// reporting waits for such a region for one try. Changes wait until it opens, unless it is damaged.
	reporting bool
}

// New returns tables that are reached through a session whose timeout is [TryTimeout].
func New(c *client.Client, pool *rpc.Pool, roster *servers.Roster, st *state.State, root *RootPointer) *Tables {
	return &Tables{client: c, pool: pool, roster: roster, state: st, root: root, writing: newTurns()}
}

// ForRecovery returns the same tables for failover to read, before it has a job.
func (t Tables) ForRecovery() *Tables {
	t.recovery = true
	return &t
}

// ForReports returns the same tables for a check, which would rather name a region that does not open than wait for it.
func (t Tables) ForReports() *Tables {
	t.reporting = true
	return &t
}

// A Call is one, safe to repeat, to the server of a route.
type Call func(context.Context, region.Route, grpc.ClientConnInterface) error

// CallOnce makes a call to a route's server.
func (t *Tables) CallOnce(ctx context.Context, route region.Route, call Call) error {
	urgent := t.recovery || job.Of(ctx) != nil
	return t.roster.CallOwner(ctx, route, urgent, func(ctx context.Context) error { return call(ctx, route, t.pool.Conn(route.Server)) })
}

// AtOwner makes a call to whoever owns a key, until one answers. It fails if the region is
// damaged, or if the answer is one that trying again would not change.
func (t *Tables) AtOwner(ctx context.Context, table, key string, call Call) error {
	return t.retry(ctx, table, key, call, region.ErrDamaged, region.ErrNoRow, region.ErrNoTable, region.ErrInvalid)
}

// retry repeats a call to the owner of a key until it succeeds, or fails with one of the final kinds.
func (t *Tables) retry(ctx context.Context, table, key string, call Call, final ...error) error {
	if table == region.RootTable { // It has one region. Format 1 may have journalled a row whose key is too long to look up.
		key = ""
	}
	var last error
	mayBeUnopened := t.recovery // A failure to open may pass, so others believe it only after a whole try.
	err := job.RetryUntilDone(ctx, func() error {
		if last = nil; mayBeUnopened {
			last = t.checkOpens(ctx, table, key)
		}
		if mayBeUnopened = true; last == nil {
			last = t.client.Table(table).Do(ctx, key, func(ctx context.Context, route region.Route) error { return t.CallOnce(ctx, route, call) })
		}
		if slices.ContainsFunc(final, func(kind error) bool { return errors.Is(last, kind) }) || (t.recovery || t.reporting) && IsUnopened(last) {
			return nil
		}
		return last
	})
	return cmp.Or(err, last)
}

// An unopenedError is about a region of an index that has no server, because it failed to open.
type unopenedError struct {
	error
	end string
}

func (u unopenedError) Unwrap() error { return u.error }

// IsUnopened reports whether err is about a region of an index that has failed to open, for damage or for a fault that may pass.
func IsUnopened(err error) bool { return errors.As(err, new(unopenedError)) }

// checkOpens fails if a key is in a region of an index that has failed to open.
func (t *Tables) checkOpens(ctx context.Context, table, key string) error {
	for _, unassigned := range t.state.Unassigned.All() {
		if unassigned.GetTable() != table || !region.IsIndex(table) {
			continue
		}
		row, found, _ := t.rowBefore(ctx, table, meta.Probe(table, key)) // The call itself meets the same error.
		if why := unassigned.GetReasons()[row.Hash()]; found && row.Contains(key) && row.Server == "" && why != "" {
			kind := region.ErrUnavailable
			if t.roster.Commands.MetDamage(row.Region) {
				kind = region.ErrDamaged
			}
			return unopenedError{region.Errorf(kind, "%s failed to open on %s", row.Name(), why), row.End}
		}
	}
	return nil
}

// Locate returns a key's route from the cache, which may be stale.
func (t *Tables) Locate(ctx context.Context, table, key string) (region.Route, error) {
	return t.client.Table(table).Locate(ctx, key)
}
