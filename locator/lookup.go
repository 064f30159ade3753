package locator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// How many of the following rows a single miss brings with it: from .META., after a refusal and when
	// reading ahead, and from -ROOT-.
	daughterRows     = 2
	readAheadRows    = 31
	rootPrefetchRows = 64
	// maxFruitless is how often scattered misses read ahead before the table is taken to be too large for that.
	maxFruitless = 16
	// maxProbeBytes bounds the probes of one query.
	maxProbeBytes = 4 << 20
)

// A place is a key, or the keys just below one.
type place struct {
	key   string
	below bool
}

// probe returns the key of the index that the place's row is the last one before.
func (p place) probe(table string) string {
	if p.below {
		return meta.Boundary(table, p.key)
	}
	return meta.Probe(table, p.key)
}

// reaches reports whether the place is at or after a region's start.
func (p place) reaches(start string) bool {
	return start < p.key || start == p.key && !p.below
}

func (p place) within(r region.Range) bool {
	return p.reaches(r.Start) && (r.End == "" || !p.reaches(r.End))
}

// A want is a place that is being looked up, and where its route is to go.
type want struct {
	place
	route *region.Route
	from  string // the index key to read back from; it falls as the lookup steps back
}

func (t *Table) lookUpOne(ctx context.Context, at place, query Query) (r region.Route, err error) {
	switch t.above {
	case nil:
		return t.lookUpRoot(ctx, query.Refused)
	case t.locator.root:
		query.Prefetch = rootPrefetchRows
	default:
		query.Prefetch = t.prefetch(at.key, query.Refused != 0)
	}
	if err := t.lookUp(ctx, []want{{place: at, route: &r}}, query); err != nil {
		return region.Route{}, err
	}
	// The reply may have been slow, and the cache may have heard of a newer route meanwhile.
	if held, standing := t.cache.peek(t, at); standing == trusted && held.Epoch >= r.Epoch && !query.OwnerOnly {
		return held, nil
	}
	return r, nil
}

// prefetch reads ahead while each miss comes just after what the last one brought, and while the table seems small
// enough to be cached whole. Otherwise the routes would seldom be used, and storing them is most of a lookup's cost.
// A route that was refused may have been split.
func (t *Table) prefetch(key string, refused bool) int {
	switch run, i := t.tree.floor(key); {
	case run == nil || run.Key(i) <= key && run.entry(i).epoch == t.lastFetched.Load():
		return readAheadRows
	case refused:
		return daughterRows
	case t.fruitless.Load() < maxFruitless:
		return readAheadRows
	}
	return 0
}

// noteFetched comes before a reply's routes are cached. Reading ahead from random keys soon runs into cached routes if
// the table has a thousand regions, and hardly ever if it has a million.
func (t *Table) noteFetched(routes []region.Route, readAhead bool) {
	if len(routes) == 0 {
		return
	}
	last := routes[len(routes)-1]
	t.lastFetched.Store(last.Epoch)
	if !readAhead {
		return
	}
	if run, i := t.tree.floor(last.Start); run != nil && routes[0].Start < run.Key(i) && run.Key(i) <= last.Start {
		t.fruitless.Store(0)
	} else if t.fruitless.Load() < maxFruitless {
		t.fruitless.Add(1)
	}
}

func (t *Table) lookUpRoot(ctx context.Context, refused uint64) (region.Route, error) {
	began := time.Now()
	r, asked, err := t.locator.source.Root(ctx, refused)
	t.locator.hop(ctx, coordinator, asked, began)
	if err != nil {
		return region.Route{}, fmt.Errorf("asking the %s for %s: %w", coordinator, region.RootTable, err)
	}
	t.cache.learn(t, []region.Route{r})
	return r, nil
}

// lookUp finds the routes of wants, which are in order of key.
func (t *Table) lookUp(ctx context.Context, wants []want, query Query) error {
	hinted, err := t.sweep(ctx, slices.Clone(wants), query)
	if err != nil {
		return err
	}
	// Only an owner is believed when it says that there is no route, or no server.
	wants = slices.DeleteFunc(wants, func(w want) bool { return w.route.Server != "" || !hinted && w.route.Table != "" })
	switch {
	case len(wants) == 0:
		return nil
	case hinted:
		for _, w := range wants {
			*w.route = region.Route{}
		}
		query.OwnerOnly = true
		return t.lookUp(ctx, wants, query)
	default:
		return region.Errorf(ErrNotCovered, "%s has no row for that key of %s", t.above.name, t.name)
	}
}

// sweep reads each region of the index that wants fall in. It goes from the last to the first, so
// that a want whose row is in an earlier region joins the call that is made there anyway.
// It reports whether a follower answered.
func (t *Table) sweep(ctx context.Context, wants []want, query Query) (hinted bool, err error) {
	for i := range wants {
		wants[i].from = wants[i].probe(t.name)
	}
	firstRow := meta.Boundary(t.name, "")
	for len(wants) > 0 {
		if query.Index, err = t.above.serving(ctx, wants[len(wants)-1].from); err != nil {
			return false, err
		}
		first := sort.Search(len(wants), func(i int) bool { return wants[i].from > query.Index.Start })
		here := wants[first:]
		query.Probes = probes(here)
		answer, err := t.above.ask(ctx, query)
		if err != nil {
			return false, err
		}
		hinted = hinted || answer.Follower != ""
		t.noteFetched(answer.Routes, query.Prefetch == readAheadRows)
		t.cache.learn(t, answer.Routes)

		wants = wants[:first]
		for _, w := range here {
			if w.from > query.Probes[answer.Answered-1] {
				wants = append(wants, w)
				continue
			}
			row := sort.Search(len(answer.Routes), func(i int) bool { return !w.reaches(answer.Routes[i].Start) }) - 1
			switch {
			case row >= 0 && w.within(answer.Routes[row].Range):
				*w.route = answer.Routes[row]
			case row < 0 && query.Index.Start > firstRow:
				w.from = query.Index.Start
				wants = append(wants, w)
			}
		}
	}
	return hinted, nil
}

// probes returns the distinct probes of as many wants as fit in a query.
func probes(wants []want) []string {
	list, size := make([]string, 0, len(wants)), 0
	for i, w := range wants {
		if i > 0 && w.from == wants[i-1].from {
			continue
		}
		list = append(list, w.from)
		if size += len(w.from); size >= maxProbeBytes {
			break
		}
	}
	return list
}

// serving returns the route of the region of index t that holds the rows just before probe.
func (t *Table) serving(ctx context.Context, probe string) (region.Route, error) {
	r, err := t.find(ctx, place{key: probe, below: true})
	switch {
	case errors.Is(err, ErrNotCovered): // A gap up here says nothing about the table below.
		return r, region.Errorf(region.ErrUnavailable, "%v", err)
	case err == nil && r.Server == "":
		return r, region.Errorf(region.ErrUnavailable, "region %s is waiting for a server", r.Name())
	}
	return r, err
}

// ask puts a query to a region of index t, and keeps that region's route up to date.
func (t *Table) ask(ctx context.Context, query Query) (Answer, error) {
	began := time.Now()
	answer, err := t.locator.source.Lookup(ctx, query)
	t.locator.hop(ctx, t.name, cmp.Or(answer.Follower, query.Index.Server), began)
	if err == nil && (answer.Answered < 1 || answer.Answered > len(query.Probes) || query.OwnerOnly && answer.Follower != "") {
		err = errors.New("the answer does not fit the query")
	}
	silent := errors.Is(err, region.ErrUnavailable) && !errors.Is(ctx.Err(), context.Canceled)
	if silent || answer.OwnerSilent || errors.Is(err, region.ErrStaleRoute) {
		t.Failed(query.Index, err)
	}
	if err != nil {
		return Answer{}, fmt.Errorf("asking %s at %s: %w", t.name, region.Escape(query.Index.Server), err)
	}
	return answer, nil
}
