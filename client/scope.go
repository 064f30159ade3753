package client

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/region"
)

// A scope is what a name is believed to stand for during one attempt: a whole table, or a range
// of a view's base.
type scope struct {
	name   string
	routes *locator.Table
	keys   region.Range
	uid    string // of a view's base; empty for a table
}

// errOtherBase says that a view and a route disagree on the base's uid. Either may be out of date.
var errOtherBase = errors.New("the base table has been replaced")

// attempt runs f in the retry loop, and asks the catalog why whenever the index has no route.
// The verb and the table's name say what was being done.
func (t *Table) attempt(ctx context.Context, verb string, f func(context.Context, scope) error) error {
	return t.client.retry(ctx, verb+t.name, func(ctx context.Context) error {
		s, err := t.scope(ctx)
		if err != nil {
			return err
		}
		err = f(ctx, s)
		if !errors.Is(err, locator.ErrNotCovered) && !errors.Is(err, errOtherBase) {
			return err
		}
		now, describeErr := t.describe(ctx)
		if describeErr != nil {
			return describeErr
		}
		if now != s {
			if err = f(ctx, now); !errors.Is(err, locator.ErrNotCovered) && !errors.Is(err, errOtherBase) {
				return err
			}
		}
		return region.Errorf(region.ErrUnavailable, "%v: its layout is changing", err)
	})
}

// admit refuses a key that is outside a view.
func (s scope) admit(key string) error {
	if s.keys.Contains(key) {
		return nil
	}
	return region.Errorf(region.ErrInvalid, `key "%s" is outside view %s, which has the keys from "%s" to "%s"`,
		region.Escape(key), s.name, region.Escape(s.keys.Start), region.Escape(s.keys.End))
}

// bound refuses a route that is not of the table that a view was made on.
func (s scope) bound(r region.Route, err error) (region.Route, error) {
	if err == nil && s.uid != "" && r.UID != s.uid {
		s.routes.Invalidate(r)
		return region.Route{}, errOtherBase
	}
	return r, err
}

// served is bound, and also refuses a route that has no server.
func (s scope) served(r region.Route, err error) (region.Route, error) {
	switch r, err = s.bound(r, err); {
	case err != nil || r.Server != "":
		return r, err
	case r.Group != "":
		return region.Route{}, region.Errorf(region.ErrUnavailable,
			"region %s is not assigned: group %s has no servers, or none that could open it", r.Name(), r.Group)
	default:
		return region.Route{}, region.Errorf(region.ErrUnavailable, "region %s is waiting for a region server", r.Name())
	}
}

func (s scope) locate(ctx context.Context, key string) (region.Route, error) {
	if err := s.admit(key); err != nil {
		return region.Route{}, err
	}
	return s.served(s.routes.Locate(ctx, key))
}

// locateMissing fills in the routes that are still zero, and returns how many it could.
func (s scope) locateMissing(ctx context.Context, keys []string, routes []region.Route) (found int, err error) {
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
	answers, err := s.routes.LocateMany(ctx, missing)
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

// stored is served, for a route that is about to be used for rows.
func (s scope) stored(ctx context.Context, r region.Route, err error) (region.Route, error) {
	if err == nil && r.Group != "" {
		// No server will refuse this route for us if the table has been made again since.
		r, err = s.routes.Current(ctx, r.Start)
		if err == nil && r.Group == "" {
			return region.Route{}, region.Errorf(region.ErrStaleRoute, "table %s has been replaced", r.Table)
		}
	}
	if r, err = s.bound(r, err); err == nil && r.Group != "" {
		return region.Route{}, region.Errorf(region.ErrInvalid,
			"table %s has no rows here: it is served by the programs of group %s; locate a key and call its endpoint", r.Table, r.Group)
	}
	return s.served(r, err)
}

// locateRow returns the route of the row store that has key.
func (s scope) locateRow(ctx context.Context, key string) (region.Route, error) {
	if err := s.admit(key); err != nil {
		return region.Route{}, err
	}
	r, err := s.routes.Locate(ctx, key)
	return s.stored(ctx, r, err)
}

// sameTable notes the uid of the first route, and refuses a later one that has another.
func sameTable(uid *string, r region.Route) error {
	if *uid != "" && *uid != r.UID {
		return region.Errorf(region.ErrNoTable, "table %s was dropped while it was being read; another has its name now", r.Table)
	}
	*uid = r.UID
	return nil
}
