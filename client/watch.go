package client

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"time"

	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// watchCheckEvery is how often a watch looks at what no index reports: a view, the root pointer, a hidden row.
	watchCheckEvery = time.Second
	// watchMemoryRoutes is how many routes a watch remembers, so as not to report one twice.
	watchMemoryRoutes = 1 << 16
)

// An EventKind says what an [Event] reports.
type EventKind int

// The kinds of event.
const (
	// EventRoute gives a route. It replaces those that it overlaps, if their epochs are not higher.
	EventRoute EventKind = iota
	// EventSynced says that the listing is complete, and what follows are changes.
	EventSynced
	// EventReset says that the watch fell behind. Forget its routes: a new listing follows.
	EventReset
	// EventDropped says that the table or view is gone. It is the last event.
	EventDropped
)

// String returns "route", "synced", "reset" or "dropped".
func (k EventKind) String() string {
	if k < EventRoute || k > EventDropped {
		return "event " + strconv.Itoa(int(k))
	}
	return [...]string{"route", "synced", "reset", "dropped"}[k]
}

// An Event is one thing that a watch reports.
type Event struct {
	Kind EventKind
	// Route is set for [EventRoute].
	Route region.Route
}

var (
	errBehind  = errors.New("the watch has fallen behind")
	errStopped = errors.New("the watcher has stopped reading")
)

// Watch yields the routes that overlap a range, then [EventSynced], then each new route as it is
// written. It keeps the cache up to date too. It goes on until the table is dropped, or with an
// error until ctx ends or the index has been out of reach, or has refused it, for the client's timeout.
//
// A watcher that reads slowly holds up no server. It gets [EventReset] and a new listing.
func (t *Table) Watch(ctx context.Context, keys region.Range) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := t.of.CheckRange(keys); err != nil {
			yield(Event{}, err)
			return
		}
		w := watch{table: t, keys: keys, yield: yield}
		err := w.run(ctx)
		for errors.Is(err, errBehind) {
			if err = w.emit(Event{Kind: EventReset}); err == nil {
				err = w.run(ctx)
			}
		}
		switch {
		case errors.Is(err, errStopped):
		case errors.Is(err, region.ErrNoTable) && w.uid != "":
			yield(Event{Kind: EventDropped}, nil)
		default:
			yield(Event{}, err)
		}
	}
}

type watch struct {
	table *Table
	keys  region.Range
	yield func(Event, error) bool

	scope session.Scope
	uid   string
	// followed is where the rows that feeds cover begin, as a key of the table.
	followed string
	// cut says that the first route begins outside the user's views, so that no feed shows its row.
	cut      bool
	poller   *poller
	reported *locator.Table // only its cache is used
}

func (w *watch) emit(e Event) error {
	if !w.yield(e, nil) {
		return errStopped
	}
	return nil
}

// run makes one listing, and follows the changes from there. It always ends in an error.
func (w *watch) run(ctx context.Context) error {
	first, err := w.verify(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	p := &poller{session: w.table.of.Session, table: w.scope.Routes.Name(), news: make(chan news)}
	defer p.running.Wait()
	defer cancel()
	// The versions are read before the rows, so a change between the two is seen twice, not never.
	w.poller, w.followed = p, first.Start
	if err = w.follow(ctx, meta.Span(p.table, region.Range{Start: first.Start, End: w.keys.Intersect(w.scope.Keys).End})); err == nil {
		_, err = w.reachBack(ctx)
	}
	if err == nil {
		err = w.list(ctx)
	}
	ticks := time.Tick(watchCheckEvery)
	for err == nil {
		var check <-chan time.Time
		if w.scope.UID != "" || p.table == region.RootTable || w.cut {
			check = ticks
		}
		select {
		case n := <-p.news:
			err = w.report(ctx, n)
		case <-check:
			var r region.Route
			if r, err = w.reachBack(ctx); err == nil {
				err = w.report(ctx, news{routes: []region.Route{r}})
			}
		case <-ctx.Done():
			err = session.Interrupted(region.Errorf(region.ErrUnavailable, "watch %s: %v", w.table.of.Name, ctx.Err()), ctx.Err())
		}
	}
	return err
}

// verify returns the first route of the range, or [region.ErrNoTable] if the name no longer stands
// for what it did when the watch began.
func (w *watch) verify(ctx context.Context) (r region.Route, err error) {
	err = w.table.of.Attempt(ctx, "watch ", func(ctx context.Context, s session.Scope) (err error) {
		if r, err = s.Bound(s.Routes.Current(ctx, w.keys.Intersect(s.Keys).Start)); err != nil {
			return err
		}
		if w.uid != "" && s != w.scope {
			return region.Errorf(region.ErrNoTable, "%s has been replaced", s.Name)
		}
		w.scope, w.cut = s, r.ID == 0
		return session.SameTable(&w.uid, r)
	})
	return r, err
}

// follow starts a feed for each region of the index that holds some of a span.
func (w *watch) follow(ctx context.Context, span region.Range) error {
	for w.poller.table != region.RootTable && !span.Empty() {
		f, err := reach(ctx, w.table.of.Session, w.poller.table, span)
		if err != nil {
			return err
		}
		w.poller.start(ctx, f)
		span.Start = f.span.End
	}
	return nil
}

// reachBack is verify, and also follows the row of that route. A merge can carry it any distance back, and deletes the one that was followed.
func (w *watch) reachBack(ctx context.Context) (region.Route, error) {
	for {
		first, err := w.verify(ctx)
		if err != nil || first.Start >= w.followed {
			return first, err
		}
		if err := w.follow(ctx, meta.Span(w.poller.table, region.Range{Start: first.Start, End: w.followed})); err != nil {
			return first, err
		}
		w.followed = first.Start
	}
}

func (w *watch) list(ctx context.Context) error {
	w.reported = locator.New(nil, watchMemoryRoutes).Table(w.scope.Routes.Name())
	l := listing{table: w.table, keys: w.keys, thorough: true}
	for page, err := range l.pages(ctx) {
		if err == nil && len(page) > 0 {
			err = session.SameTable(&w.uid, page[0])
		}
		if err != nil {
			return err
		}
		w.scope.Routes.Learn(page)
		w.reported.Learn(page)
		for _, r := range page {
			if err := w.emitRoute(r); err != nil {
				return err
			}
		}
	}
	if err := w.emit(Event{Kind: EventSynced}); err != nil {
		return err
	}
	return w.report(ctx, news{routes: l.ahead})
}

func (w *watch) emitRoute(r region.Route) error {
	r.Range = r.Intersect(w.scope.Keys)
	return w.emit(Event{Kind: EventRoute, Route: r})
}

func (w *watch) report(ctx context.Context, n news) error {
	if n.err != nil {
		return n.err
	}
	wanted := w.keys.Intersect(w.scope.Keys)
	for i, r := range n.routes {
		if err := session.SameTable(&w.uid, r); err != nil {
			return err
		}
		if seen, ok := w.reported.Cached(r.Start); !r.Overlaps(wanted) || ok && (seen == r || seen.Epoch > r.Epoch) {
			continue
		}
		w.scope.Routes.Learn(n.routes[i : i+1])
		w.reported.Learn(n.routes[i : i+1])
		if err := w.emitRoute(r); err != nil {
			return err
		}
	}
	if !n.deleted {
		return nil
	}
	before := w.followed
	first, err := w.reachBack(ctx) // A split or a merge has deleted it, as a rule; but that is also all that a drop looks like.
	if err != nil || w.followed == before {
		return err
	}
	return w.report(ctx, news{routes: []region.Route{first}})
}
