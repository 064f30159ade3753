package client_test

import (
	"context"
	"errors"
	"iter"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// A watcher reads a watch one event at a time.
type watcher struct {
	t    *testing.T
	next func() (client.Event, error, bool)
}

func startWatch(t *testing.T, table *client.Table, keys region.Range) watcher {
	next, stop := iter.Pull2(table.Watch(t.Context(), keys))
	t.Cleanup(stop)
	return watcher{t, next}
}

func (w watcher) want(want client.Event) {
	w.t.Helper()
	if got, err, _ := w.next(); err != nil || got != want {
		w.t.Fatalf("got %v, %v; want %v", got, err, want)
	}
}

func (w watcher) wantRoutes(routes ...region.Route) {
	w.t.Helper()
	for _, r := range routes {
		w.want(client.Event{Kind: client.EventRoute, Route: r})
	}
}

func (w watcher) wantListing(routes ...region.Route) {
	w.t.Helper()
	w.wantRoutes(routes...)
	w.want(client.Event{Kind: client.EventSynced})
}

func (w watcher) wantDropped() {
	w.t.Helper()
	w.want(client.Event{Kind: client.EventDropped})
	if e, err, more := w.next(); more {
		w.t.Fatalf("got %v, %v after the drop", e, err)
	}
}

func TestWatchFollowsChangesAcrossChangesOfTheIndex(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		routes := f.create("t", "g", "p")
		f.create("u")
		w := startWatch(t, f.dial().Table("t"), region.Range{})
		w.wantListing(routes...)
		w.wantRoutes(f.reshape("t", dataNode, "g", "k", "p")...)

		f.reshape(region.MetaTable, metaNode, "", meta.Boundary("t", "k"), "")
		f.reshape("u", spareNode, "", "")
		w.wantRoutes(f.reshape("t", spareNode, "p", "")...)
		w.wantRoutes(f.reshape("t", spareNode, "", "g")...)

		f.freeze(metaNode)
		f.reshape(region.MetaTable, spareNode, "", "")
		w.wantRoutes(f.reshape("t", dataNode, "g", "p")...)
		f.drop("t")
		w.wantDropped()
	})
}

func TestWatchOfARangeSeesAMergeFromBeforeIt(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		routes := f.create("t", "c", "g", "p")
		w := startWatch(t, f.dial().Table("t"), region.Range{Start: "h", End: "p"})
		w.wantListing(routes[2])
		f.reshape("t", spareNode, "", "c")
		f.reshape("t", spareNode, "p", "")
		w.wantRoutes(f.reshape("t", dataNode, "c", "p")...)
		f.drop("t")
		f.create("t")
		w.wantDropped()
	})
}

func TestWatchThatStartsDuringASplitGetsBothDaughters(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		parent := f.create("t")
		var right region.Route
		f.edit(func() { right = f.putRow("t", dataNode, region.Range{Start: "m"}) })
		w := startWatch(t, f.dial().Table("t"), region.Range{})
		w.wantListing(parent...)
		w.wantRoutes(right)
		w.wantRoutes(f.reshape("t", dataNode, "", "m")...)
	})
}

func TestWatchNeverGoesBackOnWhatItListed(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		routes := f.create("t", "m")
		w := startWatch(t, f.dial().Table("t"), region.Range{})
		w.wantRoutes(routes[0])
		f.reshape("t", spareNode, "m", "")
		w.wantListing(f.reshape("t", dataNode, "m", "")...)
		w.wantRoutes(f.reshape("t", spareNode, "", "m")...)
	})
}

func TestWatchThatFallsBehindIsReset(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		routes := f.create("t")
		w := startWatch(t, f.dial().Table("t"), region.Range{})
		w.wantListing(routes...)
		routes = f.reshape("t", dataNode, "", "m", "")
		f.edit(func() { f.trimmed = uint64(len(f.log)) })
		w.want(client.Event{Kind: client.EventReset})
		w.wantListing(routes...)
	})
}

func TestQuietWatchOutlastsTheTimeoutAndEndsWithItsContext(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		f.create("t")
		c := f.dial(client.WithTimeout(time.Second))
		for _, table := range []string{"t", region.RootTable} {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Minute, cancel)
			events, err := drain(c.Table(table).Watch(ctx, region.Range{}), nil)
			if len(events) != 2 || !errors.Is(err, context.Canceled) {
				t.Errorf("%s: got %v, %v", table, events, err)
			}
			synctest.Wait()
		}
		_, err := drain(c.Table("none").Watch(t.Context(), region.Range{}), nil)
		wantKind(t, err, region.ErrNoTable)
	})
}

func TestWatchWhosePollsAreRefusedBacksOffAndGivesUp(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		f.create("t")
		f.inject(func(_ context.Context, _ int, method string, handle func() error) error {
			if method == "Changes" {
				return region.Errorf(region.ErrUnavailable, "too many watchers")
			}
			return handle()
		})
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		_, err := drain(f.dial(client.WithTimeout(time.Second)).Table("t").Watch(ctx, region.Range{}), nil)
		if !errors.Is(err, region.ErrUnavailable) || !strings.Contains(err.Error(), "too many watchers") {
			t.Errorf("the watch ended with %v", err)
		}
		if calls := len(f.takeCalls()); calls > 50 {
			t.Errorf("it made %d calls", calls)
		}
	})
}
