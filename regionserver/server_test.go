package regionserver

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestJoinRefusesABadConfig(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"needs an Endpoint":   func(c *Config) { c.Endpoint = "" },
		"not printable":       func(c *Config) { c.Endpoint = "a\x1b" },
		"the limit is 512":    func(c *Config) { c.Endpoint = strings.Repeat("a", 513) },
		"bad group name":      func(c *Config) { c.Group = "a b" },
		"the least is 100ms":  func(c *Config) { c.SessionTimeout = time.Microsecond },
		"no line ending":      func(c *Config) { c.Token = "0123456789abcdef\n" },
		"cannot be negative":  func(c *Config) { c.HandlerTimeout = -1 },
		"bad cluster address": func(c *Config) { c.Cluster = "nowhere" },
		"needs a Group":       func(c *Config) { c.Group = "" },
	} {
		config := newFakeCluster().config()
		change(&config)
		if _, err := Join(t.Context(), config, &recorder{}); !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("Join = %v, want an invalid that says %q", err, want)
		}
	}
}

func TestJoinWaitsForAMasterAndALeaseUnderOneStartCode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFakeCluster()
		f.cutMaster()
		time.AfterFunc(time.Minute, func() { f.cut("Lease") })
		time.AfterFunc(2*time.Minute, func() { f.cut() })
		s, err := Join(t.Context(), f.config(), &recorder{})
		if err != nil {
			t.Fatal(err)
		}
		if !s.Leased() || len(f.nonces) != 1 {
			t.Errorf("leased: %v, after %d incarnations", s.Leased(), len(f.nonces))
		}
		if err := s.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestJoinSaysWhyItGaveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFakeCluster()
		f.cutMaster()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := Join(ctx, f.config(), &recorder{})
		if !errors.Is(err, region.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "master:1") {
			t.Errorf("with no master, Join = %v", err)
		}
		f.fault = func(context.Context, string, string) error { return status.Error(codes.PermissionDenied, "no right") }
		if _, err := Join(t.Context(), f.config(), &recorder{}); !errors.Is(err, region.ErrDenied) {
			t.Errorf("with no right, Join = %v", err)
		}
	})
}

func TestServingDoesNotDependOnTheMaster(t *testing.T) {
	play(t, func(s *scene) {
		s.succeeds(s.open(route("", "", 1)))
		s.cutMaster()
		for range 600 {
			time.Sleep(100 * time.Millisecond)
			s.answers("a", nil)
		}
	})
}

func TestALapsedLeaseStopsServingUntilItIsRenewed(t *testing.T) {
	play(t, func(s *scene) {
		s.succeeds(s.open(route("", "", 1)))
		finish := s.occupy("a")
		s.cut("Lease")
		time.Sleep(testLease)
		s.answers("a", region.ErrUnavailable)
		if status := region.HTTPStatus(s.serve("a")); status != 421 {
			s.Errorf("the refusal is %d over HTTP, which no caller repeats", status)
		}
		if err := finish(); !errors.Is(err, region.ErrUnknownOutcome) {
			s.Errorf("a call that outlasted the lease = %v", err)
		}
		time.Sleep(3 * time.Second)
		if lapsed := s.lastReport().GetLapsedMillis(); lapsed < 2000 || lapsed > 3000 {
			s.Errorf("the report says that the lease lapsed %d ms ago", lapsed)
		}
		s.cut()
		time.Sleep(testLease / 4)
		s.answers("a", nil)
		s.called("open 1")
	})
}

func TestTheLeaseRunsFromWhenTheCallBegan(t *testing.T) {
	play(t, func(s *scene) {
		began := make(chan time.Time, 1)
		s.with(func() {
			s.fault = func(_ context.Context, _, method string) error {
				if method == "Lease" {
					began <- time.Now()
					s.cut("Lease")
					time.Sleep(testLease / 3)
				}
				return nil
			}
		})
		time.Sleep(time.Until((<-began).Add(testLease - 1)))
		if !s.server.Leased() {
			s.Error("the lease ended early")
		}
		time.Sleep(time.Nanosecond)
		if s.server.Leased() {
			s.Error("the lease outlasts its length")
		}
	})
}

func freeze(address string) func(context.Context, string, string) error {
	return func(ctx context.Context, to, _ string) error {
		if to != address {
			return nil
		}
		<-ctx.Done()
		return status.FromContextError(ctx.Err()).Err()
	}
}

func TestAnOutsideServerKeepsItsLeaseWhenANodeFreezes(t *testing.T) {
	for _, node := range []string{"node1:1", "node2:1", "master:1"} {
		play(t, func(s *scene) {
			s.with(func() { s.fault = freeze(node) })
			for range 1000 {
				if time.Sleep(10 * time.Millisecond); !s.server.Leased() {
					s.Fatalf("the lease lapsed when %s froze", node)
				}
			}
		})
	}
}

func TestADeadServerLosesItsRegionsAndJoinsAgain(t *testing.T) {
	for name, kill := range map[string]func(*scene){
		"the store says so":  func(s *scene) { s.dead[1] = true },
		"the master says so": func(s *scene) { s.forgotten[1] = true },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *scene) {
				s.succeeds(s.open(route("", "", 1)))
				finish := s.occupy("a")
				s.with(func() { kill(s) })
				time.Sleep(time.Second)
				s.answers("a", region.ErrStaleRoute)
				s.called("open 1")
				if err := finish(); !errors.Is(err, region.ErrUnknownOutcome) {
					s.Errorf("a call that outlasted its server = %v", err)
				}
				s.called("close 1 lost")
				if got := s.succeeds(s.open(route("", "", 2))).GetIncarnation().GetStartCode(); got != 2 {
					s.Errorf("the new start code is %d", got)
				}
				s.answers("a", nil)
			})
		})
	}
}

func TestShutdownHandsOverBeforeItLeaves(t *testing.T) {
	play(t, func(s *scene) {
		s.succeeds(s.open(route("", "m", 1)))
		s.succeeds(s.open(route("m", "", 2)))
		s.with(func() { s.handing = true })
		done := make(chan error)
		go func() { done <- s.server.Shutdown(s.Context()) }()
		time.Sleep(time.Minute)
		s.succeeds(s.close(wire.Close_REASON_MOVING, route("", "m", 1)))
		finish := s.occupy("x")
		s.with(func() { s.handing = false })
		time.Sleep(2 * testLease)
		s.called("open 1", "open 2", "close 1 moving")
		if err := errors.Join(finish(), <-done); err != nil {
			s.Fatal(err)
		}
		s.called("close 2 moving")
		if !s.left || s.server.Leased() || s.server.Regions() != 0 {
			s.Errorf("left: %v, leased: %v, regions: %d", s.left, s.server.Leased(), s.server.Regions())
		}
	})
}

func TestShutdownGivesUpOnAMissingMaster(t *testing.T) {
	play(t, func(s *scene) {
		s.succeeds(s.open(route("", "", 1)))
		s.cutMaster()
		began := time.Now()
		if err := s.server.Shutdown(s.Context()); err != nil || time.Since(began) > 3*time.Second {
			s.Errorf("Shutdown = %v after %v", err, time.Since(began))
		}
		s.called("open 1", "close 1 moving")
	})
}

func TestShutdownWithNoTimeLeftOnlyClosesLocally(t *testing.T) {
	play(t, func(s *scene) {
		s.succeeds(s.open(route("", "", 1)))
		ctx, cancel := context.WithCancel(s.Context())
		cancel()
		if err := s.server.Shutdown(ctx); err != nil || s.left {
			s.Errorf("Shutdown = %v, and told the master: %v", err, s.left)
		}
		s.called("open 1", "close 1 lost")
	})
}

func TestShutdownDoesNotClaimToHaveClosedWhatIsStuck(t *testing.T) {
	play(t, func(s *scene) {
		s.succeeds(s.open(route("", "", 1)))
		finish := s.occupy("a")
		if err := s.server.Shutdown(s.Context()); err == nil || s.left {
			s.Errorf("Shutdown = %v, and told the master: %v", err, s.left)
		}
		if err := finish(); !errors.Is(err, region.ErrUnknownOutcome) {
			s.Errorf("the call = %v", err)
		}
		s.called("open 1", "close 1 lost")
	})
}

func TestServePassesOnTheRouteAndTheFunctionsError(t *testing.T) {
	play(t, func(s *scene) {
		s.succeeds(s.open(route("g", "p", 1)))
		own := status.Error(codes.OutOfRange, "mine")
		err := s.server.Serve(s.Context(), "t", "h", func(_ context.Context, r region.Route) error {
			if r != route("g", "p", 1) {
				s.Errorf("the route is %+v", r)
			}
			return own
		})
		if status.Code(err) != codes.OutOfRange {
			s.Errorf("a program's own error became %v", err)
		}
		err = s.server.Serve(s.Context(), "t", "h", func(context.Context, region.Route) error { return region.Errorf(region.ErrNoRow, "none") })
		if !errors.Is(rpc.Recover(status.Convert(err).Err()), region.ErrNoRow) {
			s.Errorf("%v lost its kind in gRPC", err)
		}
		for _, key := range []string{"", "f\xff", "p"} {
			s.answers(key, region.ErrStaleRoute)
		}
		if err := s.server.Serve(s.Context(), "other", "h", nothing); !errors.Is(err, region.ErrStaleRoute) {
			s.Errorf("a key of another table = %v", err)
		}
	})
}

func TestServeAllocatesNothing(t *testing.T) {
	play(t, func(s *scene) {
		routes := evenRoutes(1000)
		s.succeeds(s.open(routes...))
		s.answers(routes[0].Start, nil)
		time.Sleep(time.Second) // Now that region is sampled, and the others are idle.
		synctest.Wait()
		var i int
		allocations := testing.AllocsPerRun(500, func() {
			if i++; s.serve(routes[0].Start) != nil || s.serve(routes[i].Start) != nil {
				s.Error("refused")
			}
		})
		if allocations > 0 {
			s.Errorf("%v allocations", allocations)
		}
	})
}

func TestARefusalCarriesTheSuccessorsThatAreHere(t *testing.T) {
	play(t, func(s *scene) {
		parent, left := route("", "", 1), route("", "m", 2)
		s.succeeds(s.open(parent))
		s.succeeds(s.close(wire.Close_REASON_RETIRING, parent))
		s.succeeds(s.succeed([]region.Route{parent}, left))
		refusal, _ := errors.AsType[*region.Error](rpc.Recover(status.Convert(s.serve("x")).Err()))
		if refusal == nil || len(refusal.Newer) != 1 || refusal.Newer[0] != left {
			s.Errorf("the refusal is %#v", refusal)
		}
	})
}
