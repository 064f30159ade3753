package access

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/region"
)

// A call is one request of a user, on its way through a rule.
type call struct {
	ctx     context.Context
	gate    *Gate
	token   string
	user    *account
	since   time.Time
	handler grpc.UnaryHandler

	// A reply's routes come table by table, so the last answer is worth keeping.
	seenTable string
	seen      reach
	// err is a failure to read the catalog. Whatever was decided after it is void.
	err error
}

// A denial is a rule's refusal. Nothing has been changed, so the rule may be run again.
type denial struct{ error }

func (d denial) Unwrap() error { return d.error }

func (c *call) deny(right catalog.Right, scope string) error {
	return denial{region.Errorf(region.ErrDenied, "user %s lacks the right: this needs %v on %.300s", c.user.name, right, region.Escape(scope))}
}

// A reach is how much of a table or a view a user has some right on.
type reach struct {
	whole  bool
	ranges []region.Range // of views, if not whole; in order, and apart
	// uid is the table's, if the grants are bound to it.
	uid string
	// vacant says that a grant was for something of this name, and now there is nothing. Its holder
	// may learn so, which is how a watch ends.
	vacant bool
}

func (r reach) some() bool { return r.whole || len(r.ranges) > 0 }

func (r reach) contains(key string) bool {
	return r.whole || slices.ContainsFunc(r.ranges, func(keys region.Range) bool { return keys.Contains(key) })
}

func (r reach) covers(keys region.Range) bool {
	for _, held := range r.ranges {
		if held.Contains(keys.Start) {
			if keys.Start = held.End; held.End == "" || keys.Empty() {
				return true
			}
		}
	}
	return r.whole
}

func (c *call) subject(scope string) catalog.Subject {
	if c.err != nil {
		return catalog.Subject{}
	}
	s, err := c.gate.subjects.Since(c.ctx, scope, c.since)
	if err != nil {
		c.err = errUnchecked
	}
	return s
}

func (c *call) hasDatabase(database string, right catalog.Right) bool {
	return c.user.everywhere >= right || slices.ContainsFunc(c.user.grants[catalog.DatabaseScope(database)], func(g catalog.Grant) bool {
		return g.Right >= right && c.subject(g.Scope).Honours(g)
	})
}

// reach is for the rows of a table. The index's are filtered instead, by [call.listed].
func (c *call) reach(name string, right catalog.Right) (r reach) {
	name = catalog.Canonical(name)
	switch everywhere := c.user.everywhere; {
	case name == region.CatalogTable && everywhere >= right && everywhere < catalog.Admin:
		return reach{ranges: []region.Range{{End: catalog.Users().Start}}}
	case region.IsSystem(name):
		return reach{whole: everywhere >= right}
	case c.hasDatabase(catalog.Database(name), right):
		return reach{whole: true}
	case region.CheckTable(name) != nil: // A scope is not a table's name.
		return reach{}
	}
	for _, g := range c.user.grants[name] {
		if g.Right < right {
			continue
		}
		switch s := c.subject(g.Scope); {
		case s.Honours(g) && g.Scope == name:
			return reach{whole: true, uid: s.TableUID}
		case s.Honours(g) && s.Table == name:
			r.ranges, r.uid = append(r.ranges, s.Keys), s.TableUID
		case s.Binding == "" || g.Scope != name:
			r.vacant = true
		}
	}
	r.ranges = join(r.ranges)
	return r
}

// sight is the reach of a user over the routes of a table. Those of .META. also have to pass [call.shown].
func (c *call) sight(table string) reach {
	if !c.restricted() || region.IsIndex(table) {
		return reach{whole: true}
	}
	if table != c.seenTable {
		c.seenTable, c.seen = table, c.reach(table, catalog.Read)
	}
	return c.seen
}

// need requires a right on all of a table or a view, or on [catalog.Everything].
func (c *call) need(right catalog.Right, name string) error {
	if c.user.everywhere >= right && name == catalog.Everything || name != catalog.Everything && c.reach(name, right).whole {
		return nil
	}
	return c.denyTable(right, name)
}

// needSomeTable is for a reply that is filtered: one that has to be empty is denied instead.
func (c *call) needSomeTable() error {
	if c.user.everywhere < catalog.Read && len(c.user.grants) == 0 {
		return c.deny(catalog.Read, "some table")
	}
	return nil
}

// denyTable names the grant that would do.
func (c *call) denyTable(right catalog.Right, name string) error {
	if name == region.CatalogTable && c.user.everywhere >= right {
		right = catalog.Admin
	}
	if region.IsSystem(name) {
		name = catalog.Everything
	}
	return c.deny(right, name)
}

// needUnlessVacant is need for a call that makes nothing, and so can only say that there is no such table.
func (c *call) needUnlessVacant(right catalog.Right, name string) error {
	name = catalog.Canonical(name)
	if r := c.reach(name, right); r.whole || r.vacant && c.subject(name).Binding == "" {
		return nil
	}
	return c.denyTable(right, name)
}

// recheck takes up the rights as they are after a long wait.
func (c *call) recheck() error {
	user, err := c.gate.identify(c.ctx, c.gate.accounts, c.token, time.Time{})
	if err == nil {
		c.user, c.seenTable, c.seen = user, "", reach{}
	}
	return err
}
