package locator_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rootmeta/rootmeta/locator"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// An index is a Source over sorted rows in memory.
type index struct {
	// intercept, if set, runs after a query has been answered and before the answer is returned.
	intercept func(context.Context, locator.Query, *locator.Answer) error

	mu      sync.Mutex
	rows    []region.Route // of -ROOT- and .META. together
	epoch   uint64
	calls   []string
	queries []locator.Query
}

func newIndex() *index {
	x := &index{epoch: 1}
	x.cut(region.MetaTable)
	return x
}

// put writes the row of a new region, and deletes none.
func (x *index) put(table, start, end string) region.Route {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.epoch++
	r := region.Route{Server: "server:1", Epoch: x.epoch}
	r.Region = region.Region{Table: table, UID: "uid", Range: region.Range{Start: start, End: end}, ID: x.epoch}
	x.rows = slices.Insert(x.rows, x.search(meta.Key(r.Region)), r)
	return r
}

func (x *index) search(key string) int {
	i, _ := slices.BinarySearchFunc(x.rows, key, func(r region.Route, key string) int { return strings.Compare(meta.Key(r.Region), key) })
	return i
}

func (x *index) remove(table string, keys region.Range) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.rows = slices.DeleteFunc(x.rows, func(r region.Route) bool { return r.Table == table && keys.Contains(r.Start) })
}

// cut gives a table new regions with these boundaries.
func (x *index) cut(table string, boundaries ...string) (routes []region.Route) {
	x.remove(table, region.Range{})
	start := ""
	for _, end := range append(slices.Clone(boundaries), "") {
		routes, start = append(routes, x.put(table, start, end)), end
	}
	return routes
}

func (x *index) Root(context.Context, uint64) (region.Route, string, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.calls = append(x.calls, "coordinator")
	return root.Pointer{Server: "root:1", Epoch: 1}.Route(), "zk:1", nil
}

func (x *index) Lookup(ctx context.Context, q locator.Query) (locator.Answer, error) {
	answer, err := x.answer(q)
	if err == nil && x.intercept != nil {
		err = x.intercept(ctx, q, &answer)
	}
	return answer, err
}

func (x *index) answer(q locator.Query) (locator.Answer, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.calls, x.queries = append(x.calls, q.Index.Table), append(x.queries, q)
	if q.Index.Table == region.MetaTable && !slices.Contains(x.rows, q.Index) {
		return locator.Answer{}, region.Errorf(region.ErrStaleRoute, "not here")
	}
	answer, next := locator.Answer{Answered: len(q.Probes)}, 0
	for _, probe := range q.Probes {
		if !slices.IsSorted(q.Probes) || probe <= q.Index.Start || q.Index.End != "" && probe > q.Index.End {
			return answer, region.Errorf(region.ErrInvalid, "probe %q does not suit %v", probe, q.Index)
		}
		last := x.search(probe) - 1
		for i := max(last, 0); i <= last+q.Prefetch && i < len(x.rows); i++ {
			if r := x.rows[i]; r.Table != meta.TableOf(probe) || !q.Index.Contains(meta.Key(r.Region)) {
				break
			} else if i >= next {
				answer.Routes, next = append(answer.Routes, r), i+1
			}
		}
	}
	return answer, nil
}

// wantCalls checks the calls made since it last ran.
func (x *index) wantCalls(t *testing.T, want ...string) {
	t.Helper()
	x.mu.Lock()
	defer x.mu.Unlock()
	if !slices.Equal(x.calls, want) {
		t.Fatalf("calls = %q, want %q", x.calls, want)
	}
	x.calls = nil
}

func wantRoute(t *testing.T, table *locator.Table, key string, want region.Route) {
	t.Helper()
	if got, err := table.Locate(t.Context(), key); err != nil || got != want {
		t.Fatalf("Locate(%q) = %v, %v; want %v", key, got, err, want)
	}
}
