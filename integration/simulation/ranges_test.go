package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

const tags = "tags"

var (
	setTag = object.NewMethod[struct{}, struct{}](tags, "set")
	getTag = object.NewQuery[struct{}, string](tags, "get")
)

func tagKey(i int) string { return fmt.Sprintf("k%04d", i) }

// stageTags has so many objects, each of which holds its own key. Their query calls before first.
func stageTags(t *testing.T, objects int, before func(ctx context.Context, key string) error, test func(*scene)) {
	handlers := []object.Handler{
		setTag.Handle(func(_ context.Context, o *object.Object, _ struct{}) (struct{}, error) {
			object.Value[string](o, "tag").Set(o.Key())
			return struct{}{}, nil
		}),
		getTag.Handle(func(ctx context.Context, o *object.Object, _ struct{}) (string, error) {
			return object.Value[string](o, "tag").Get(), before(ctx, o.Key())
		}),
	}
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.runProgram(s.client, objectsA, handlers...)
		s.runProgram(s.client, objectsB, handlers...)
		for i := range objects {
			s.did(setTag.Call(s.ctx, s.client, tagKey(i), struct{}{}))
		}
		test(s)
	})
}

// expectTags queries every object, and returns the errors by key. It calls after with the number of each reply.
func (s *scene) expectTags(objects int, after func(i int)) map[string]error {
	s.t.Helper()
	failures, i := map[string]error{}, 0
	for reply, err := range getTag.CallRange(s.ctx, s.client, region.Range{}, struct{}{}) {
		if reply.Key != tagKey(i) || err == nil && reply.Value != reply.Key {
			s.t.Fatalf("reply %d is %+v, %v", i, reply, err)
		} else if err != nil {
			failures[reply.Key] = err
		}
		after(i)
		i++
	}
	if i != objects {
		s.t.Fatalf("%d of %d objects have replied", i, objects)
	}
	return failures
}

func atOnce(context.Context, string) error { return nil }

func TestARangeIsQueriedInGroupsAndThroughEveryChangeOfLayout(t *testing.T) {
	const objects = 2000
	stageTags(t, objects, atOnce, func(s *scene) {
		var requests atomic.Int32
		s.tapMessages(func(m message) error {
			switch m.request.(type) {
			case *wire.CallRequest, *wire.QueryRequest:
				if m.reply == nil {
					requests.Add(1)
				}
			}
			return nil
		})
		if failures := s.expectTags(objects, func(int) {}); len(failures) > 0 || requests.Load() > objects/100 {
			t.Errorf("it took %d requests, and these failed: %v", requests.Load(), failures)
		}
		changes := map[int]func(){
			0:   func() { s.did(s.admin.Split(s.ctx, tags, tagKey(300))) },
			100: func() { s.did(s.admin.Split(s.ctx, tags, tagKey(900))) },
			300: func() { s.killOwner(tags, tagKey(1500)) },
			500: func() { s.did(s.admin.Merge(s.ctx, tags, tagKey(900))) },
			800: func() {
				s.did(s.admin.Move(s.ctx, tags, tagKey(1500), objectsA))
				s.did(s.admin.Move(s.ctx, tags, tagKey(1500), objectsB))
			},
		}
		failures := s.expectTags(objects, func(i int) {
			if change := changes[i]; change != nil {
				change()
			}
		})
		if len(failures) > 0 {
			t.Errorf("these failed: %v", failures)
		}
	})
}

func TestSlowAndFailingObjectsOfARangeFailOnlyThemselves(t *testing.T) {
	const objects = 300
	var mu sync.Mutex
	running, most := 0, 0
	count := func(n int) {
		mu.Lock()
		defer mu.Unlock()
		running += n
		most = max(most, running)
	}
	stageTags(t, objects, func(ctx context.Context, key string) error {
		count(1)
		defer count(-1)
		takes := 100 * time.Millisecond
		switch key {
		case tagKey(0):
			return region.ErrConflict
		case tagKey(8):
			panic("on purpose")
		case tagKey(24):
			takes = 9 * time.Second
		case tagKey(56):
			takes = time.Hour
		}
		select {
		case <-time.After(takes):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}, func(s *scene) {
		failures := s.expectTags(objects, func(int) {})
		if len(failures) != 3 || !errors.Is(failures[tagKey(0)], region.ErrConflict) ||
			!strings.Contains(fmt.Sprint(failures[tagKey(8)]), "panicked") || !errors.Is(failures[tagKey(56)], region.ErrInvalid) {
			t.Errorf("these failed: %v", failures)
		}
		if count(0); most < 28 || most > 32 {
			t.Errorf("%d ran at once", most)
		}
	})
}

// A server takes a call for a suspect, and so may park its method, if the call says that it has gone unanswered.
func TestEachObjectOfAGroupThatWentUnansweredIsASuspect(t *testing.T) {
	const objects = 20
	stageTags(t, objects, atOnce, func(s *scene) {
		alone, err := client.Dial(s.ctx, strings.Join(addresses, ","), client.WithDialOptions(s.dialOptions(newProcess("alone"))...))
		s.must(err)
		defer alone.Close()
		s.client = alone // It sends no batches, in which the calls could not be seen.
		var suspects atomic.Int32
		s.tapMessages(func(m message) error {
			if _, lost := m.reply.(*wire.QueryResponse); lost {
				return errCut
			}
			if call, _ := m.request.(*wire.CallRequest); call.GetUnanswered() && m.reply == nil {
				suspects.Add(1)
			}
			return nil
		})
		if failures := s.expectTags(objects, func(int) {}); len(failures) > 0 || suspects.Load() != objects {
			t.Errorf("%d were suspects, and these failed: %v", suspects.Load(), failures)
		}
	})
}

func TestALongScanReadsOnlyALittleAheadOfItsReader(t *testing.T) {
	const rows, rowsInAPage = 40, 2
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		var want []client.Row
		for i := range rows {
			row := client.Row{Key: tagKey(i), Columns: map[string]string{"large": strings.Repeat("x", 600_000), tagKey(i): ""}}
			version, err := s.client.Table(table).Put(s.ctx, row.Key, row.Columns)
			row.Version = version
			s.must(err)
			want = append(want, row)
		}
		var pages atomic.Int32
		s.tapMessages(func(m message) error {
			if scan, _ := m.request.(*wire.ScanRequest); scan.GetTarget().GetTable() == table && m.reply == nil {
				pages.Add(1)
			}
			return nil
		})
		expect := func(want []client.Row, stop, pagesRead int, options ...client.ScanOption) {
			t.Helper()
			pages.Store(0)
			i := 0
			for row, err := range s.client.Table(table).Scan(s.ctx, region.Range{}, options...) {
				if s.must(err); row.Key != want[i].Key || row.Version != want[i].Version || !maps.Equal(row.Columns, want[i].Columns) {
					t.Fatalf("row %d is %s at version %d", i, row.Key, row.Version)
				}
				if i++; i == stop {
					time.Sleep(time.Second)
					break
				}
			}
			if time.Sleep(time.Second); i != len(want) || int(pages.Load()) != pagesRead {
				t.Errorf("read %d rows in %d pages; want %d in %d", i, pages.Load(), len(want), pagesRead)
			}
		}
		expect(want[:6], 6, 3)
		expect(want[:10], 10, 5+2)
		expect(want[:11], 0, 6, client.Limit(11))
		expect(want, 0, rows/rowsInAPage, client.Snapshot())
		slices.Reverse(want)
		expect(want, 0, rows/rowsInAPage, client.Reverse())
	})
}
