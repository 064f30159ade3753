package client_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

var viewKeys = region.Range{Start: "d", End: "r"}

func TestViewIsClippedToItsRange(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		routes := f.create("z:base", "b", "m", "x")
		f.createView("v", "z:base", viewKeys)
		c, ctx := f.dial(), t.Context()
		putKeys(t, c.Table("z:base"), "c", "d", "r")
		putKeys(t, c.Table("v"), "q")
		f.takeCalls()
		wantLocated(t, c.Table("v"), "e", routes[1])
		f.wantCalls()

		view := c.Table("v")
		_, err := view.Get(ctx, "c")
		wantKind(t, err, region.ErrInvalid, "outside view v")
		_, err = view.Write(ctx, []client.Mutation{{Key: "e"}, {Key: "r"}})
		wantKind(t, err, region.ErrInvalid, "outside view v")
		wantScanned(t, f.dial().Table("v").Scan(ctx, region.Range{}), nil, "d", "q")
		wantScanned(t, f.dial().Table("v").Scan(ctx, region.Range{}, client.Reverse()), nil, "q", "d")
		wantScanned(t, view.Scan(ctx, region.Range{Start: "s"}), nil)

		clipped := slices.Clone(routes[1:3])
		clipped[0].Start, clipped[1].End = viewKeys.Start, viewKeys.End
		if got, err := drain(f.dial().Table("v").Routes(ctx, region.Range{}), nil); err != nil || !slices.Equal(got, clipped) {
			t.Errorf("listed %v, %v; want %v", got, err, clipped)
		}
		w := startWatch(t, view, region.Range{})
		w.wantListing(clipped...)
		f.drop("v")
		w.wantDropped()
	})
}

func TestViewDoesNotFollowItsBasesName(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		f.create("z:base")
		f.createView("v", "z:base", viewKeys)
		view := f.dial().Table("v")
		putKeys(t, view, "k")
		f.drop("z:base")
		f.create("z:base")
		_, err := view.Put(t.Context(), "k", nil)
		wantKind(t, err, region.ErrNoTable, "inactive", "z:base")
	})
}

func TestViewIsRecheckedWithinSeconds(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		routes := f.create("base")
		f.createView("v", "base", viewKeys)
		view := f.dial().Table("v")
		wantLocated(t, view, "k", routes[0])
		f.drop("v")
		other := f.create("v")
		time.Sleep(3 * time.Second)
		wantLocated(t, view, "a", other[0])
	})
}

func TestViewIsNotUsedOnceItCannotBeChecked(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		f.create("base")
		f.createView("v", "base", viewKeys)
		view := f.dial().Table("v")
		putKeys(t, view, "k")
		green := f.create("green")
		f.drop("v")
		f.createView("v", "green", viewKeys)
		var down atomic.Bool
		down.Store(true)
		f.inject(func(_ context.Context, _ int, method string, handle func() error) error {
			if method == "Describe" && down.Load() {
				return region.ErrUnavailable
			}
			return handle()
		})
		time.Sleep(3 * time.Second)
		_, err := view.Put(t.Context(), "l", nil)
		wantKind(t, err, region.ErrUnavailable, region.CatalogTable)
		_, err = view.Get(t.Context(), "k")
		wantKind(t, err, region.ErrUnavailable, region.CatalogTable)
		down.Store(false)
		wantLocated(t, view, "k", green[0])
	})
}

func TestWriteInDoubtDoesNotGoToAViewsNextBase(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		f.create("blue")
		f.create("green")
		f.createView("v", "blue", viewKeys)
		view := f.dial().Table("v")
		putKeys(t, view, "k")
		f.drop("v")
		f.createView("v", "green", viewKeys)
		replaced := time.Now().Add(3 * time.Second)
		f.inject(func(_ context.Context, _ int, method string, handle func() error) error {
			if err := handle(); method != "Write" || time.Now().After(replaced) {
				return err
			}
			return region.ErrUnknownOutcome
		})
		_, err := view.Put(t.Context(), "l", nil)
		wantKind(t, err, region.ErrUnknownOutcome, "replaced")
	})
}
