package keylock

import (
	"slices"
	"sort"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/region"
)

// A Lock is on some keys of one table. Each is taken once, and is known by its address.
type Lock struct {
	table  string
	ranges []region.Range // in order, and apart
	yield  func()
}

// Yielding has yield called, perhaps more than once, when a recovery needs the keys. It must not block.
func (l *Lock) Yielding(yield func()) *Lock {
	l.yield = yield
	return l
}

// OnRange is on some keys of a table.
func OnRange(table string, keys region.Range) *Lock {
	return &Lock{table: table, ranges: []region.Range{keys}}
}

// On is on all the keys of a table or, under a name that no table can have, on anything else.
func On(table string) *Lock { return OnRange(table, region.Range{}) }

// OnRoutes is on the keys of some regions of one table, which are in order.
func OnRoutes(routes []region.Route) *Lock {
	l := &Lock{table: routes[0].Table, ranges: make([]region.Range, len(routes))}
	for i, r := range routes {
		l.ranges[i] = r.Range
	}
	return l
}

// OnDatabase treats a database as a table whose keys are its names. No table's name ends in a colon.
func OnDatabase(database string) *Lock { return On(database + ":") }

// OnName is on one name of a database.
func OnName(name string) *Lock { return onKey(catalog.Database(name)+":", name) }

// ToCreateOrDrop returns the locks on a table's or a view's name, and then on all its keys.
func ToCreateOrDrop(name string) []*Lock { return []*Lock{OnName(name), On(name)} }

// ToRestore adds the uid to those: a restore brings its own, and two may bring the same.
func ToRestore(name, uid string) []*Lock { return []*Lock{onKey(":uid", uid), OnName(name), On(name)} }

func onKey(table, key string) *Lock {
	return OnRange(table, region.Range{Start: key, End: key + "\x00"})
}

func (l *Lock) covers(table string, keys region.Range) bool {
	if l.table != table {
		return false
	}
	i := sort.Search(len(l.ranges), func(i int) bool { return l.ranges[i].End == "" || l.ranges[i].End > keys.Start })
	return i < len(l.ranges) && l.ranges[i].Overlaps(keys)
}

func (l *Lock) conflicts(other *Lock) bool {
	return slices.ContainsFunc(l.ranges, func(keys region.Range) bool { return other.covers(l.table, keys) })
}
