package client_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func putKeys(t *testing.T, table *client.Table, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if _, err := table.Put(t.Context(), key, map[string]string{"c": key}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestPutGetAndDelete(t *testing.T) {
	f := onLoopback(t)
	f.create("t")
	table, ctx, columns := f.dial().Table("t"), t.Context(), map[string]string{"b": "\xff", "a": ""}
	version, err := table.Put(ctx, "k", columns, client.IfVersion(0))
	if row, getErr := table.Get(ctx, "k"); err != nil || getErr != nil || row.Version != version || !maps.Equal(row.Columns, columns) {
		t.Fatalf("put: %d, %v; get: %v, %v", version, err, row, getErr)
	}
	wantKind(t, table.Delete(ctx, "k", client.IfVersion(version+1)), region.ErrConflict)
	if err := table.Delete(ctx, "k"); err != nil {
		t.Fatal(err)
	}
	_, err = table.Get(ctx, "k")
	wantKind(t, err, region.ErrNoRow)
	f.wantCalls("Cluster", "Lookup", "Lookup", "Write", "Get", "Write", "Write", "Get")
}

func TestRefusalThatCarriesTheNewRouteCostsNoLookup(t *testing.T) {
	f := onLoopback(t)
	f.create("t")
	table := f.dial().Table("t")
	putKeys(t, table, "k")
	f.reshape("t", spareNode, "", "")
	f.takeCalls()
	putKeys(t, table, "k")
	f.wantCalls("Write", "Write")
}

func TestTableDroppedAndCreatedAgainIsFollowed(t *testing.T) {
	f := onLoopback(t)
	f.create("t", "m")
	table := f.dial().Table("t")
	putKeys(t, table, "a", "z")
	f.drop("t")
	again := f.create("t", "c", "x")
	putKeys(t, table, "a")
	wantLocated(t, table, "z", again[2])
	f.drop("t")
	_, err := table.Get(t.Context(), "a")
	wantKind(t, err, region.ErrNoTable)
	_, err = table.Locate(t.Context(), "z")
	wantKind(t, err, region.ErrNoTable)
}

func TestWriterResumesSoonAfterAShortPause(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		f.create("t")
		table := f.dial().Table("t")
		for _, pause := range []time.Duration{2 * time.Millisecond, 20 * time.Millisecond, 10 * time.Second} {
			began := time.Now()
			f.inject(func(_ context.Context, node int, _ string, handle func() error) error {
				if node == dataNode && time.Since(began) < pause {
					return region.ErrStaleRoute
				}
				return handle()
			})
			putKeys(t, table, "k")
			if late := time.Since(began) - pause; late > min(pause/3+time.Millisecond, 230*time.Millisecond) {
				t.Errorf("resumed %v after a pause of %v", late, pause)
			}
			if calls := len(f.takeCalls()); calls > 200 {
				t.Errorf("%d calls in a pause of %v", calls, pause)
			}
		}
	})
}

func TestFrozenServerHoldsAWriteOnlyUntilItsFailover(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		const failover = 7600 * time.Millisecond
		routes := f.create("t", "m")
		table := f.dial().Table("t")
		putKeys(t, table, "a")
		f.freeze(dataNode)
		time.AfterFunc(failover, func() { f.reshape("t", spareNode, "", "m") })
		began := time.Now()
		putKeys(t, table, "a")
		if late := time.Since(began) - failover; late > 500*time.Millisecond {
			t.Errorf("resumed %v after the failover", late)
		}
		f.takeCalls()
		wantLocated(t, table, "z", routes[1])
		f.wantCalls()
		if !slices.ContainsFunc(f.queries, func(q *wire.Query) bool { return q.GetRefusedEpoch() == routes[0].Epoch }) {
			t.Error("no lookup named the epoch that did not answer")
		}
	})
}

func TestSlowWriteEndsAtLast(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		f.create("t")
		f.inject(func(ctx context.Context, node int, _ string, handle func() error) error {
			if node != dataNode {
				return handle()
			}
			select {
			case <-time.After(4 * time.Second):
				return handle()
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		putKeys(t, f.dial().Table("t"), "k")
	})
}

func TestWriteWhoseReplyIsLostIsAppliedOnceAcrossASplit(t *testing.T) {
	for _, silent := range []bool{false, true} {
		inBubble(t, func(t *testing.T, f *fakeCluster) {
			f.create("t")
			var lost atomic.Bool
			f.inject(func(ctx context.Context, _ int, method string, handle func() error) error {
				if err := handle(); err != nil || method != "Write" || lost.Swap(true) {
					return err
				}
				if f.reshape("t", spareNode, "", "m", ""); silent {
					<-ctx.Done()
				}
				return region.ErrUnknownOutcome
			})
			results, err := f.dial().Table("t").Write(t.Context(), []client.Mutation{{Key: "z"}, {Key: "a"}})
			if want := []client.Result{{Version: 2}, {Version: 1}}; err != nil || !slices.Equal(results, want) {
				t.Errorf("got %v, %v; want %v", results, err, want)
			}
		})
	}
}

func TestOutcomeIsUnknownOnlyIfAnAttemptMayHaveBeenApplied(t *testing.T) {
	for _, test := range []struct{ first, later, want error }{
		{region.ErrUnavailable, region.ErrStaleRoute, region.ErrUnavailable},
		{region.ErrUnknownOutcome, region.ErrStaleRoute, region.ErrUnknownOutcome},
		{region.ErrUnknownOutcome, region.ErrDenied, region.ErrUnknownOutcome},
		{region.ErrStaleRoute, region.ErrDamaged, region.ErrDamaged},
	} {
		inBubble(t, func(t *testing.T, f *fakeCluster) {
			f.create("t")
			var tried atomic.Bool
			f.inject(func(_ context.Context, node int, _ string, handle func() error) error {
				switch {
				case node != dataNode:
					return handle()
				case tried.Swap(true):
					return test.later
				}
				return test.first
			})
			_, err := f.dial(client.WithTimeout(time.Second)).Table("t").Put(t.Context(), "k", nil)
			wantKind(t, err, test.want)
		})
	}
}

func TestWriteToAClosedPortIsKnownNotToBeApplied(t *testing.T) {
	f := onLoopback(t)
	routes := f.create("t")
	f.servers[dataNode].Stop()
	c := f.dial()
	wantLocated(t, c.Table("t"), "k", routes[0])
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.inject(func(context.Context, int, string, func() error) error { // The lookup that the failure prompts.
		cancel()
		return region.ErrUnavailable
	})
	_, err := c.Table("t").Put(ctx, "k", nil)
	wantKind(t, err, region.ErrUnavailable, f.nodes[dataNode], "refused")
}

func TestWriteTakesAnyOrderAndRepeatedKeys(t *testing.T) {
	f := onLoopback(t)
	keys := numberedKeys(5000)
	f.create("t", keys[100], keys[4000])
	var mutations []client.Mutation
	for _, key := range slices.Backward(keys) {
		mutations = append(mutations, client.Mutation{Key: key, Columns: map[string]string{"c": "first"}})
	}
	mutations = append(mutations,
		client.Mutation{Key: keys[7], Columns: map[string]string{"c": "second"}},
		client.Mutation{Key: keys[7], IfVersion: new(uint64(0))})
	table := f.dial().Table("t")
	results, err := table.Write(t.Context(), mutations)
	if err != nil {
		t.Fatal(err)
	}
	wantKind(t, results[len(results)-1].Err, region.ErrConflict)
	for _, i := range []int{0, 2500, len(keys) - 1, len(keys)} {
		if row, err := table.Get(t.Context(), mutations[i].Key); err != nil || row.Version != results[i].Version || !maps.Equal(row.Columns, mutations[i].Columns) {
			t.Errorf("mutation %d: result %v; row %v, %v", i, results[i], row, err)
		}
	}
}

func TestWriteReportsEachRegionsFate(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		f.create("t", "m")
		f.reshape("t", spareNode, "m", "")
		f.freeze(spareNode)
		results, err := f.dial().Table("t").Write(t.Context(), []client.Mutation{{Key: "z"}, {Key: "a"}, {Key: "z"}})
		wantKind(t, err, region.ErrUnknownOutcome, f.nodes[spareNode])
		wantKind(t, results[0].Err, region.ErrUnknownOutcome)
		wantKind(t, results[2].Err, region.ErrUnavailable, "not sent")
		if results[1] != (client.Result{Version: 1}) {
			t.Errorf("the healthy region's result is %v", results[1])
		}
	})
}

func TestWriteThatSendsNothingSaysSoInEachResult(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fakeCluster) {
		f.create("t")
		want := func(table, key string, kind error) {
			t.Helper()
			results, err := f.dial().Table(table).Write(t.Context(), []client.Mutation{{Key: "a"}, {Key: key}})
			wantKind(t, err, kind)
			if len(results) != 2 {
				t.Fatalf("there are %d results beside %v", len(results), err)
			}
			wantKind(t, results[0].Err, kind)
			wantKind(t, results[1].Err, kind)
		}
		want("t", "", region.ErrInvalid)
		want(region.MetaTable, "z", region.ErrInvalid)
		want("absent", "z", region.ErrNoTable)
		for node := range nodeCount {
			f.servers[node].Stop()
		}
		want("t", "z", region.ErrUnavailable)
	})
}

func TestWriteSendsNothingIfAMutationIsPastTheServersLimitsOnColumns(t *testing.T) {
	f := onLoopback(t)
	f.create("t", "m")
	table := f.dial().Table("t")
	for _, past := range []int{1, 0} {
		many := map[string]string{}
		for i := range region.MaxColumns + past {
			many[fmt.Sprint(i)] = ""
		}
		for _, columns := range []map[string]string{many, {strings.Repeat("n", region.MaxColumnNameBytes+past): ""}} {
			_, err := table.Write(t.Context(), []client.Mutation{{Key: "a"}, {Key: "z", Columns: columns}})
			if past > 0 {
				wantKind(t, err, region.ErrInvalid, "the limit is")
				f.wantCalls()
			} else if err != nil {
				t.Error(err)
			}
		}
	}
}
