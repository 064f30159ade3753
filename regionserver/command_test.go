package regionserver

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// The bounds on the calls of one command, and on the commands that run at once.
const callsAtOnce, maxCommands = 16, 256

// fails waits for a command whose i-th route must fail with some text.
func (s *scene) fails(result <-chan *wire.FinishRequest, i uint32, text string) {
	s.Helper()
	if failures := (<-result).GetFailures(); len(failures) != 1 || !strings.Contains(failures[i].GetMessage(), text) {
		s.Fatalf("the failures are %v, want only %d: %s", failures, i, text)
	}
}

func TestOpenAndCloseAreSafeToRepeat(t *testing.T) {
	play(t, func(s *scene) {
		r := route("", "", 2)
		s.succeeds(s.open(r))
		if got := s.succeeds(s.open(r)).GetCensus().GetRegions()["t"]; got != 1 {
			s.Errorf("the result counts %d regions", got)
		}
		s.succeeds(s.close(wire.Close_REASON_MOVING, route("", "", 1)))
		s.answers("a", nil)
		s.succeeds(s.close(wire.Close_REASON_DROPPED, r, r))
		s.succeeds(s.close(wire.Close_REASON_DROPPED, r))
		s.answers("a", region.ErrStaleRoute)
		s.called("open 2", "close 2 dropped")
	})
}

func TestASuccessorHearsOfThePredecessorsThatItOverlaps(t *testing.T) {
	play(t, func(s *scene) {
		old := []region.Route{route("", "g", 1), route("g", "p", 2), route("p", "", 3)}
		s.handler.onOpen = func(_ context.Context, a Assignment) error {
			if !slices.Equal(a.Predecessors, []region.Region{old[0].Region, old[1].Region}) {
				s.Errorf("the predecessors are %v", a.Predecessors)
			}
			return nil
		}
		s.succeeds(s.send(&wire.Command{Command: &wire.Command_Prepare{Prepare: &wire.Prepare{Routes: rpc.Pack(old[:1]), Retiring: true}}}))
		s.succeeds(s.succeed(old, route("", "p", 4)))
		s.called("prepare 1 true", "open 4")
	})
}

func TestASuccessorIsReopenedUnlessTheMasterKnowsThatItIsNew(t *testing.T) {
	play(t, func(s *scene) {
		for i, first := range []bool{true, false} {
			s.handler.onOpen = func(_ context.Context, a Assignment) error {
				if a.Reopened == first {
					s.Errorf("first is %v, and so is Reopened", first)
				}
				return nil
			}
			r := route("", "m", uint64(2+i))
			s.succeeds(s.send(&wire.Command{Command: &wire.Command_Open{Open: &wire.Open{Routes: rpc.Pack([]region.Route{r}),
				Predecessors: rpc.Pack([]region.Route{route("", "", 1)}), First: first}}}))
			s.succeeds(s.close(wire.Close_REASON_MOVING, r))
		}
	})
}

func TestCloseRefusesNewCallsAndWaitsForRunningOnes(t *testing.T) {
	play(t, func(s *scene) {
		s.succeeds(s.open(route("", "", 1)))
		first, second := s.occupy("a"), s.occupy("b")
		closed := s.close(wire.Close_REASON_RETIRING, route("", "", 1))
		s.pending(closed)
		s.answers("c", region.ErrStaleRoute)
		err := first()
		s.called("open 1")
		if err := errors.Join(err, second()); err != nil {
			s.Error(err)
		}
		s.succeeds(closed)
		s.called("close 1 retiring")
	})
}

func TestNoCallRunsOutsideItsRegionsOpenAndClose(t *testing.T) {
	play(t, func(s *scene) {
		var open atomic.Uint64 // the epoch
		s.handler.onOpen = func(_ context.Context, a Assignment) error { open.Store(a.Route.Epoch); return nil }
		s.handler.onClose = func(context.Context, Release) error { open.Store(0); return nil }
		var stop atomic.Bool
		var served atomic.Int64
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for !stop.Load() {
					_ = s.server.Serve(s.Context(), "t", "a", func(_ context.Context, r region.Route) error {
						if runtime.Gosched(); open.Load() != r.Epoch {
							s.Errorf("a call ran at epoch %d after its Close", r.Epoch)
						}
						served.Add(1)
						return nil
					})
					runtime.Gosched()
				}
			})
		}
		for epoch := range uint64(100) {
			s.succeeds(s.open(route("", "", epoch+1)))
			for before := served.Load(); served.Load() == before; {
				runtime.Gosched()
			}
			s.succeeds(s.close(wire.Close_REASON_MOVING, route("", "", epoch+1)))
		}
		stop.Store(true)
		callers.Wait()
	})
}

func TestACallThatPanicsDoesNotHoldItsRegionOpen(t *testing.T) {
	play(t, func(s *scene) {
		s.succeeds(s.open(route("", "", 1)))
		func() {
			defer func() { _ = recover() }()
			_ = s.server.Serve(s.Context(), "t", "a", func(context.Context, region.Route) error { panic("in a call") })
		}()
		s.succeeds(s.close(wire.Close_REASON_MOVING, route("", "", 1)))
	})
}

func TestCommandsTakeTurnsOnlyWhereTheirKeysOverlap(t *testing.T) {
	play(t, func(s *scene) {
		release := make(chan struct{})
		s.handler.onOpen = func(_ context.Context, a Assignment) error {
			if a.Route.Epoch == 1 {
				<-release
			}
			return nil
		}
		first := s.open(route("a", "m", 1))
		closed := s.close(wire.Close_REASON_RETIRING, route("a", "m", 1))
		successor := s.open(route("g", "m", 2))
		s.called("open 1")
		s.succeeds(s.open(route("m", "", 3)))
		s.answers("h", region.ErrStaleRoute)
		s.pending(closed)
		close(release)
		s.succeeds(first)
		s.succeeds(closed)
		s.succeeds(successor)
		s.called("open 3", "close 1 retiring", "open 2")
	})
}

func TestOverlappingRegionsAreNeverOpenTogether(t *testing.T) {
	play(t, func(s *scene) {
		s.fails(s.open(route("g", "", 6), route("a", "m", 5)), 0, "overlaps")
		s.fails(s.open(route("c", "d", 4)), 0, "at epoch 5 is open")
		s.succeeds(s.open(route("c", "d", 7)))
		s.called("open 5", "close 5 lost", "open 7")
	})
}

func TestARegionWhoseOpenFailsOrPanicsNeverServes(t *testing.T) {
	for text, fail := range map[string]func() error{
		"no room":             func() error { return errors.New("no room") },
		"Open panicked: boom": func() error { panic("boom") },
	} {
		play(t, func(s *scene) {
			s.handler.onOpen = func(_ context.Context, a Assignment) error {
				if a.Route.Start == "" {
					return fail()
				}
				return nil
			}
			s.fails(s.open(route("m", "", 1), route("", "m", 2)), 1, text)
			s.answers("a", region.ErrStaleRoute)
			s.answers("x", nil)
			s.handler.take()
			s.succeeds(s.close(wire.Close_REASON_MOVING, route("", "m", 2)))
			s.called()
		})
	}
}

func TestAnOpenThatSucceedsTooLateIsClosedAsLost(t *testing.T) {
	play(t, func(s *scene) {
		release := make(chan struct{})
		s.handler.onOpen = func(ctx context.Context, a Assignment) error {
			if a.Route.Epoch == 1 {
				<-ctx.Done()
				<-release
			}
			return nil
		}
		s.fails(s.open(route("", "", 1)), 0, "Open did not end within 10s")
		s.succeeds(s.close(wire.Close_REASON_MOVING, route("", "", 1)))
		s.fails(s.open(route("a", "b", 2)), 0, "still not finished")
		close(release)
		s.called("open 1", "close 1 lost")
		s.answers("a", region.ErrStaleRoute)
		s.succeeds(s.open(route("a", "b", 3)))
	})
}

func TestOneHungOpenDoesNotHoldUpTheRestOfItsBatch(t *testing.T) {
	play(t, func(s *scene) {
		var running, most atomic.Int32
		s.handler.onOpen = func(ctx context.Context, a Assignment) error {
			most.Store(max(most.Load(), running.Add(1)))
			defer running.Add(-1)
			if a.Route.Epoch == 3 {
				<-ctx.Done()
			}
			time.Sleep(time.Second) // Together, far longer than the timeout.
			return ctx.Err()
		}
		s.fails(s.open(evenRoutes(500)...), 2, "did not end")
		if s.server.Regions() != 499 || most.Load() > callsAtOnce {
			s.Errorf("%d regions are open, by %d calls at once", s.server.Regions(), most.Load())
		}
	})
}

func TestABatchEndsWhenEveryWorkerHangs(t *testing.T) {
	play(t, func(s *scene) {
		routes, release := evenRoutes(100), make(chan struct{})
		s.succeeds(s.open(routes[:50]...))
		s.handler.take()
		s.handler.onOpen = func(context.Context, Assignment) error { <-release; return errors.New("late") }
		s.handler.onClose = func(context.Context, Release) error { <-release; return nil }
		closed, opened := s.close(wire.Close_REASON_MOVING, routes[:50]...), s.open(routes[50:]...)
		if a, b := len((<-closed).GetFailures()), len((<-opened).GetFailures()); a != 50 || b != 50 {
			s.Errorf("%d closes and %d opens failed, want 50 of each", a, b)
		}
		close(release)
		synctest.Wait()
		// Each region that was open is still closed, once; no more are opened.
		if calls, stuck := s.handler.take(), s.server.Shutdown(s.Context()); len(calls) != 50+callsAtOnce || stuck != nil {
			s.Errorf("after %q: %v", calls, stuck)
		}
	})
}

func TestACloseThatFailsOrPanicsCountsAsClosed(t *testing.T) {
	for _, fail := range []func() error{func() error { return errors.New("no") }, func() error { panic("boom") }} {
		play(t, func(s *scene) {
			s.handler.onClose = func(context.Context, Release) error { return fail() }
			s.succeeds(s.open(route("", "", 1)))
			s.succeeds(s.close(wire.Close_REASON_MOVING, route("", "", 1)))
			s.succeeds(s.open(route("", "", 2)))
		})
	}
}

func TestACloseThatHangsFailsUntilItEndsEvenInTheNextLife(t *testing.T) {
	play(t, func(s *scene) {
		release := make(chan struct{})
		s.handler.onClose = func(context.Context, Release) error { <-release; return nil }
		s.succeeds(s.open(route("", "", 1)))
		s.fails(s.close(wire.Close_REASON_MOVING, route("", "", 1)), 0, "Close did not end within 10s")
		s.fails(s.close(wire.Close_REASON_MOVING, route("", "", 1)), 0, "still not ended")
		s.with(func() { s.dead[1] = true })
		time.Sleep(time.Second)
		s.fails(s.open(route("", "", 2)), 0, "still not finished")
		close(release)
		s.called("open 1", "close 1 moving")
		s.succeeds(s.open(route("", "", 3)))
	})
}

func TestAResultIsRepeatedUntilAMasterHasIt(t *testing.T) {
	play(t, func(s *scene) {
		s.cut("Finish")
		opened := s.open(route("", "", 1))
		time.Sleep(time.Minute)
		s.pending(opened)
		s.cut()
		s.succeeds(opened)
		s.called("open 1")
	})
}

func TestCommandsPastTheLimitWaitTheirTurn(t *testing.T) {
	play(t, func(s *scene) {
		release := make(chan struct{})
		s.handler.onOpen = func(context.Context, Assignment) error { <-release; return nil }
		var results []<-chan *wire.FinishRequest
		for _, r := range evenRoutes(maxCommands + 10) {
			results = append(results, s.open(r))
		}
		time.Sleep(time.Second)
		if started := len(s.handler.take()); started != maxCommands {
			s.Errorf("%d commands are running", started)
		}
		close(release)
		for _, result := range results {
			s.succeeds(result)
		}
	})
}

func TestAMalformedOrUnknownCommandIsRefusedAndServingGoesOn(t *testing.T) {
	play(t, func(s *scene) {
		s.succeeds(s.open(route("", "", 1)))
		for text, command := range map[string]*wire.Command{
			"does not know":    {},
			"differ in length": {Command: &wire.Command_Close{Close: &wire.Close{Routes: &wire.Routes{Owner: []uint32{7}}}}},
		} {
			if refusal := (<-s.send(command)).GetRefusal(); !strings.Contains(refusal.GetMessage(), text) {
				s.Errorf("the refusal is %v, want %q", refusal, text)
			}
		}
		s.answers("a", nil)
		s.called("open 1")
	})
}

func TestOwnedListsWhatOverlapsARange(t *testing.T) {
	play(t, func(s *scene) {
		routes := evenRoutes(1000)
		s.succeeds(s.open(routes...))
		keys := rpc.WireRange(region.Range{Start: routes[200].Start + "x", End: routes[800].Start})
		for limit, want := range map[uint32][]region.Route{0: routes[200:800], 3: routes[200:203]} {
			result := s.succeeds(s.send(&wire.Command{Command: &wire.Command_Owned{Owned: &wire.Owned{Table: "t", Range: keys, Limit: limit}}}))
			if got, err := rpc.Unpack(result.GetRoutes()); err != nil || !slices.Equal(got, want) {
				s.Errorf("with limit %d: %d routes, %v; want %d", limit, len(got), err, len(want))
			}
		}
	})
}
