package client_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/route/followers"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func numberedKeys(n int) (keys []string) {
	for i := 1; i <= n; i++ {
		keys = append(keys, fmt.Sprintf("k%05d", i))
	}
	return keys
}

func wantLocated(t *testing.T, table *client.Table, key string, want region.Route) {
	t.Helper()
	if got, err := table.Locate(t.Context(), key); err != nil || got != want {
		t.Fatalf("Locate(%q) = %v, %v; want %v", key, got, err, want)
	}
}

// wantKind checks that err has this kind and no other, and that its message has all the words.
func wantKind(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	for _, other := range []error{kind, region.ErrStaleRoute, region.ErrUnavailable, region.ErrUnknownOutcome} {
		if errors.Is(err, other) != errors.Is(kind, other) {
			t.Fatalf("error %q: want just the kind %q", err, kind)
		}
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q does not say %q", err, word)
		}
	}
}

func TestColdLookupIsThreeCallsAndCachedIsNone(t *testing.T) {
	f := onLoopback(t)
	routes := f.create("t", "m")
	c := f.dial()
	r, hops, err := c.Table("t").Explain(t.Context(), "z")
	if err != nil || r != routes[1] {
		t.Fatalf("got %v, %v", r, err)
	}
	f.wantCalls("Cluster", "Lookup", "Lookup")
	for i := range hops {
		hops[i].Took = 0
	}
	if want := []client.Hop{
		{Asked: "coordinator", Server: f.nodes[gatewayNode]},
		{Asked: "-ROOT-", Server: f.nodes[gatewayNode]},
		{Asked: ".META.", Server: f.nodes[metaNode]},
	}; !slices.Equal(hops, want) {
		t.Errorf("hops = %v, want %v", hops, want)
	}
	table := c.Table("default:t")
	if n := testing.AllocsPerRun(100, func() { wantLocated(t, table, "z", routes[1]) }); n != 0 {
		t.Errorf("a hit makes %v allocations", n)
	}
	f.wantCalls()
	if got, want := c.Stats(), (client.Stats{Hits: 101, Misses: 1, Lookups: 3, Routes: 1}); got != want {
		t.Errorf("stats = %+v, want %+v", got, want)
	}
}

func TestStatsCountEachAttemptAfterTheFirst(t *testing.T) {
	f := onLoopback(t)
	f.create("t")
	c, refusals := f.dial(), []error{region.ErrStaleRoute, region.ErrUnavailable, nil}
	err := c.Table("t").Do(t.Context(), "k", func(context.Context, region.Route) (err error) {
		err, refusals = refusals[0], refusals[1:]
		return err
	})
	if got := c.Stats().Retries; err != nil || got != 2 {
		t.Errorf("got %d retries, %v; want 2", got, err)
	}
}

func TestBadInputIsRefusedBeforeAnyCall(t *testing.T) {
	f := onLoopback(t)
	f.create("t")
	c, ctx, long := f.dial(), t.Context(), strings.Repeat("k", region.MaxKeyBytes+1)
	put := func(table, key, column, value string) error {
		_, err := c.Table(table).Put(ctx, key, map[string]string{column: value})
		return err
	}
	wantKind(t, put("no spaces", "k", "c", "v"), region.ErrInvalid, "bad table name")
	wantKind(t, put(region.MetaTable, "k", "c", "v"), region.ErrInvalid, "system table")
	wantKind(t, put("t", "", "c", "v"), region.ErrInvalid, "empty key")
	wantKind(t, put("t", long, "c", "v"), region.ErrInvalid, "8192")
	wantKind(t, put("t", "k", "\xff", "v"), region.ErrInvalid, `\xFF`)
	wantKind(t, put("t", "k", "c", strings.Repeat("v", region.MaxRowBytes)), region.ErrInvalid, "1048576")
	_, err := c.Table("t").Write(ctx, []client.Mutation{{Key: "good"}, {Key: ""}})
	wantKind(t, err, region.ErrInvalid)
	_, err = c.Table("t").LocateMany(ctx, []string{"k", long})
	wantKind(t, err, region.ErrInvalid)
	_, err = client.Dial(ctx, "127.0.0.1:1", client.WithToken("0123456789abcdef\n"))
	wantKind(t, err, region.ErrInvalid, "no line ending")
	_, err = client.Dial(ctx, "no port")
	wantKind(t, err, region.ErrInvalid, "address")
	f.wantCalls()
}

func TestMissingTableIsNoTable(t *testing.T) {
	f := onLoopback(t)
	f.create("s")
	_, err := f.dial().Table("t").Locate(t.Context(), "k")
	wantKind(t, err, region.ErrNoTable)
	f.wantCalls("Cluster", "Lookup", "Lookup", "Describe")
}

func TestSplitBetweenTwoReadsOfALookupIsRetried(t *testing.T) {
	f := onLoopback(t)
	f.create("t")
	f.reshape(region.MetaTable, metaNode, "", meta.Boundary("t", "d"), "")
	split := sync.OnceValue(func() []region.Route { return f.reshape("t", dataNode, "", "k", "") })
	f.inject(func(_ context.Context, node int, _ string, handle func() error) error {
		if node == metaNode {
			defer split()
		}
		return handle()
	})
	r, err := f.dial().Table("t").Locate(t.Context(), "m")
	if err != nil || r != split()[1] || !slices.Contains(f.takeCalls(), "Describe") {
		t.Fatalf("got %v, %v; want the right daughter, after a look at the catalog", r, err)
	}
}

func TestLocateManyIsOneCallForEachMetaRegion(t *testing.T) {
	f := onLoopback(t)
	keys := numberedKeys(200)
	routes := f.create("t", keys...)
	f.reshape(region.MetaTable, metaNode, "", meta.Boundary("t", "k00100"), "")
	table := f.dial(client.WithCacheRoutes(1)).Table("t")
	if _, err := table.LocateMany(t.Context(), []string{""}); err != nil {
		t.Fatal(err)
	}
	f.takeCalls()
	if got, err := table.LocateMany(t.Context(), keys); err != nil || !slices.Equal(got, routes[1:]) {
		t.Fatalf("got %d routes, %v", len(got), err)
	}
	f.wantCalls("Lookup", "Lookup")
}

func TestTimeoutNamesTheHopAndTheAddress(t *testing.T) {
	for node, hop := range map[int]string{gatewayNode: "coordinator", metaNode: ".META.", dataNode: "calling t"} {
		inBubble(t, func(t *testing.T, f *fakeCluster) {
			f.create("t")
			f.edit(func() { f.lagging = true })
			f.freeze(node)
			began := time.Now()
			_, err := f.dial(client.WithTimeout(5*time.Second)).Table("t").Get(t.Context(), "k")
			wantKind(t, err, region.ErrUnavailable, hop, f.nodes[node])
			if took := time.Since(began); took != 5*time.Second || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("gave up after %v with %v", took, err)
			}
		})
	}
}

func TestRouteWithNoServerIsWaitedFor(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		f.create("t")
		f.alter("t", func(r *region.Route) { r.Group, r.Server = "docs", "" })
		table := f.dial().Table("t")
		_, err := table.Locate(t.Context(), "k")
		wantKind(t, err, region.ErrUnavailable, "group docs has no servers")
		if listed := listRoutes(t, table, region.Range{}, nil); len(listed) != 1 || listed[0].Server != "" {
			t.Errorf("listed %v", listed)
		}
		_, err = table.Get(t.Context(), "k")
		wantKind(t, err, region.ErrInvalid, "group docs")
		_, err = table.Write(t.Context(), []client.Mutation{{Key: "k"}})
		wantKind(t, err, region.ErrInvalid, "group docs")

		time.AfterFunc(time.Second, func() { f.alter("t", func(r *region.Route) { r.Server = "app:1" }) })
		if r, err := table.Locate(t.Context(), "k"); err != nil || r.Endpoint != "app:1" {
			t.Errorf("got %v, %v", r, err)
		}
	})
}

func TestDoRepeatsOnlyWhatWasNotDone(t *testing.T) {
	f := onLoopback(t)
	routes := f.create("t")
	table := f.dial().Table("t")
	wantLocated(t, table, "k", routes[0])
	f.takeCalls()
	own := errors.New("the caller's own error")
	for _, test := range []struct {
		first, want error
		tries       int
	}{
		{rpc.Portable(region.ErrStaleRoute), nil, 2},
		{region.ErrUnavailable, nil, 2},
		{region.ErrUnknownOutcome, region.ErrUnknownOutcome, 1},
		{context.DeadlineExceeded, context.DeadlineExceeded, 1},
		{own, own, 1},
	} {
		tries := 0
		err := table.Do(t.Context(), "k", func(ctx context.Context, _ region.Route) error {
			if ctx != t.Context() {
				t.Error("the function did not get the caller's context")
			}
			if tries++; tries == 1 {
				return test.first
			}
			return nil
		})
		if !errors.Is(err, test.want) || tries != test.tries {
			t.Errorf("after %q: %v in %d tries, want %v in %d", test.first, err, tries, test.want, test.tries)
		}
		wantLocated(t, table, "k", routes[0])
		f.wantCalls("Lookup")
	}
}

func TestFollowerAnswersWhileTheOwnerDoesNot(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		routes := f.create("t", numberedKeys(100)...)
		c := f.dial()
		index, _ := c.Table(region.MetaTable).Locate(t.Context(), "")
		f.freeze(metaNode)
		r, hops, err := c.Table("t").Explain(t.Context(), "")
		if err != nil || r != routes[0] || hops[len(hops)-1].Server != followers.Of(index, f.nodes, nil) {
			t.Fatalf("got %v, %v, %v", r, hops, err)
		}
		began := time.Now()
		if wantLocated(t, c.Table("t"), "z", routes[100]); time.Since(began) > 0 {
			t.Error("the next miss waited for the frozen owner again")
		}
	})
}

func TestFollowerAnswersWhenTheOwnersPortIsClosed(t *testing.T) {
	f := onLoopback(t)
	routes := f.create("t")
	f.servers[metaNode].Stop()
	wantLocated(t, f.dial().Table("t"), "k", routes[0])
}

func TestFollowerReadsSpareTheOwnerButDoNotDenyARoute(t *testing.T) {
	f := onLoopback(t)
	routes := f.create("t", "m")
	table := f.dial(client.WithFollowerReads()).Table("t")
	if _, hops, err := table.Explain(t.Context(), "z"); err != nil || len(hops) != 3 || hops[2].Server == f.nodes[metaNode] {
		t.Fatalf("got %v, %v", hops, err)
	}
	f.edit(func() { f.lagging = true })
	if r, hops, err := table.Explain(t.Context(), "a"); err != nil || r != routes[0] || len(hops) != 2 || hops[1].Server != f.nodes[metaNode] {
		t.Fatalf("got %v, %v, %v", r, hops, err)
	}
}

func TestClosedClientFailsAtOnce(t *testing.T) {
	f := onLoopback(t)
	f.create("t")
	c := f.dial()
	if err := errors.Join(c.Close(), c.Close()); err != nil {
		t.Fatal(err)
	}
	_, err := c.Table("t").Put(t.Context(), "k", nil)
	wantKind(t, err, rpc.ErrClosed)
}
