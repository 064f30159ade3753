package session

import (
	"cmp"
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/region"
)

// A Scope is what a name is believed to stand for during one attempt: a whole table, or a range
// of a view's base.
type Scope struct {
	Name   string
	Routes *locator.Table
	Keys   region.Range
	UID    string // of a view's base; empty for a table

	session *Session
}

// errOtherBase says that a view and a route disagree on the base's uid. Either may be out of date.
var errOtherBase = errors.New("the base table has been replaced")

// admit refuses a key that is outside a view.
func (s Scope) admit(key string) error {
	if s.Keys.Contains(key) {
		return nil
	}
	return region.Errorf(region.ErrInvalid, `key "%s" is outside view %s, which has the keys from "%s" to "%s"`,
		region.Escape(key), s.Name, region.Escape(s.Keys.Start), region.Escape(s.Keys.End))
}

// Bound refuses a route that is not of the table that a view was made on.
func (s Scope) Bound(r region.Route, err error) (region.Route, error) {
	if err == nil && s.UID != "" && r.UID != s.UID {
		s.Routes.Invalidate(r)
		return region.Route{}, errOtherBase
	}
	return r, err
}

// served refuses what Bound does, and a route that has no server.
func (s Scope) served(r region.Route, err error) (region.Route, error) {
	switch r, err = s.Bound(r, err); {
	case err != nil || r.Server != "":
		return r, err
	case r.Group != "":
		return region.Route{}, region.Errorf(region.ErrUnavailable,
			"region %s is not assigned: group %s has no servers, or none that could open it", r.Name(), r.Group)
	default:
		return region.Route{}, region.Errorf(region.ErrUnavailable, "region %s is waiting for a region server", r.Name())
	}
}

// Locate returns the route of a key that has a server.
func (s Scope) Locate(ctx context.Context, key string) (region.Route, error) {
	if err := s.admit(key); err != nil {
		return region.Route{}, err
	}
	return s.served(s.Routes.Locate(ctx, key))
}

// LocateMissing fills in the routes that are still zero, and returns how many it could.
func (s Scope) LocateMissing(ctx context.Context, keys []string, routes []region.Route) (found int, err error) {
	missing := make([]string, 0, len(keys))
	for i, key := range keys {
		if routes[i].Server != "" {
			continue
		}
		if err := s.admit(key); err != nil {
			return 0, err
		}
		missing = append(missing, key)
	}
	answers, err := s.Routes.LocateMany(ctx, missing)
	for i := range routes {
		if routes[i].Server != "" {
			continue
		}
		r := answers[0]
		if answers = answers[1:]; r.Table == "" {
			continue
		}
		var unusable error
		if routes[i], unusable = s.served(r, nil); unusable == nil {
			found++
		} else if err == nil {
			err = unusable
		}
	}
	return found, err
}

// Stored refuses a route that cannot be used for rows: one that has no server, or whose server is a user's own.
func (s Scope) Stored(ctx context.Context, r region.Route, err error) (region.Route, error) {
	if err == nil && r.Group != "" {
		var has bool
		if has, err = s.HasRows(ctx, r); has || err != nil {
			return s.served(r, err)
		}
		// No server will refuse this route for us if the table has been made again since.
		uid := r.UID
		if r, err = s.Routes.Current(ctx, r.Start); err == nil && r.UID != uid {
			return region.Route{}, region.Errorf(region.ErrStaleRoute, "table %s has been replaced", r.Table)
		}
	}
	if r, err = s.Bound(r, err); err == nil && r.Group != "" {
		return region.Route{}, region.Errorf(region.ErrInvalid,
			"table %s has no rows here: it is served by the programs of group %s; locate a key and call its endpoint", r.Table, r.Group)
	}
	return s.served(r, err)
}

// HasRows reports whether a route's server is one of the row store.
func (s Scope) HasRows(ctx context.Context, r region.Route) (bool, error) {
	if r.Group == "" || objectrow.Holds(r.UID) || s.session.rowStores.Contains(r.UID) {
		return true, nil
	}
	info, err := s.session.describe(ctx, s.Name)
	if errors.Is(err, region.ErrNoTable) {
		s.Routes.Forget()
	}
	has := info.GetRowStore() && cmp.Or(info.GetView().GetTableUid(), info.GetUid()) == r.UID
	if has {
		s.session.rowStores.Add(r.UID, struct{}{})
	}
	return has, rpc.Repeatable(err)
}

// LocateRow returns the route of the row store that has key.
func (s Scope) LocateRow(ctx context.Context, key string) (region.Route, error) {
	if err := s.admit(key); err != nil {
		return region.Route{}, err
	}
	r, err := s.Routes.Locate(ctx, key)
	return s.Stored(ctx, r, err)
}

// SameTable notes the uid of the first route, and refuses a later one that has another.
func SameTable(uid *string, r region.Route) error {
	if *uid != "" && *uid != r.UID {
		return region.Errorf(region.ErrNoTable, "table %s was dropped while it was being read; another has its name now", r.Table)
	}
	*uid = r.UID
	return nil
}

// Supplanted is the error of a write that may have reached one table, when its name now leads to another.
// That one does not know the request's id, so sending it there could apply it to both.
func Supplanted(name string) error {
	return region.Errorf(region.ErrNoTable, "%s was replaced while it was being written", name)
}
