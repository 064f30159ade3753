package reach_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/examples/presence/pb"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
	"github.com/rootmeta/rootmeta/regionserver/grpckit"
)

func (f *fleet) kit() pb.PresenceClient {
	conn := grpckit.NewConn(f.table, grpckit.Config{})
	f.t.Cleanup(func() { must(f.t, conn.Close()) })
	return pb.NewPresenceClient(conn)
}

func plain(t *testing.T, target string, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(target, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestNoCallFailsThroughAMoveASplitAndAKill(t *testing.T) {
	f := startFleet(t, overGRPC)
	rooms := f.kit()
	var calls atomic.Int64
	var stop atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop.Store(true)
	for _, key := range []string{"attic", "porch", "study"} {
		callers.Go(func() {
			for ; !stop.Load(); calls.Add(1) {
				if _, err := rooms.Announce(t.Context(), &pb.Visit{Key: key}); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	f.upheaval("porch", func() {
		members, err := rooms.Announce(t.Context(), &pb.Visit{Key: "porch"})
		if must(t, err); members.GetNames()[0] != f.owner("porch").name {
			t.Errorf("%v answered", members)
		}
		goal := calls.Load() + 20
		harness.Eventually(t, "more calls", func() bool { return calls.Load() > goal || t.Failed() })
	})
}

func TestAnErrorKeepsItsKindAndItsStatus(t *testing.T) {
	f := startFleet(t, overGRPC)
	direct := pb.NewPresenceClient(plain(t, f.owner("k").name))
	for name, call := range map[string]func(*pb.Visit) error{
		"kit": func(v *pb.Visit) (err error) {
			_, err = f.kit().Announce(t.Context(), v)
			return err
		},
		"Do": func(v *pb.Visit) error {
			return f.table.Do(t.Context(), "k", func(ctx context.Context, _ region.Route) (err error) {
				_, err = direct.Announce(ctx, v)
				return err
			})
		},
	} {
		if err := call(&pb.Visit{Key: "k", Member: "invalid"}); !errors.Is(err, region.ErrInvalid) || status.Code(err) != codes.InvalidArgument {
			t.Errorf("%s: %v, with the code %v", name, err, status.Code(err))
		}
		if err := call(&pb.Visit{Key: "k", Member: "own status"}); status.Code(err) != codes.OutOfRange {
			t.Errorf("%s: %v", name, err)
		}
	}
	refusals := []error{status.Convert(region.ErrStaleRoute).Err(), status.Convert(grpckit.Status(region.Errorf(region.ErrStaleRoute, "gone"))).Err(), nil}
	must(t, f.table.Do(t.Context(), "k", func(context.Context, region.Route) (err error) {
		err, refusals = refusals[0], refusals[1:]
		return err
	}))
}

func TestAStreamEndsWhenItsRegionMovesAndFindsTheNewOwner(t *testing.T) {
	f := startFleet(t, overGRPC)
	rooms := f.kit()
	for range 3 {
		stream, err := rooms.Watch(t.Context(), &pb.Visit{Key: "k"})
		must(t, err)
		members, err := stream.Recv()
		owner := f.owner("k")
		if must(t, err); members.GetNames()[0] != owner.name {
			t.Fatalf("%v answered", members)
		}
		f.moveAway("k")
		if _, err := stream.Recv(); !errors.Is(err, region.ErrUnknownOutcome) || !owner.Leased() {
			t.Fatalf("the stream ended with %v; its server has a lease: %v", err, owner.Leased())
		}
	}
}

func TestALongPollInsideServeDoesNotHoldUpAMove(t *testing.T) {
	f := startFleet(t, overGRPC)
	owner, entered, ended := f.owner("k"), make(chan struct{}), make(chan error)
	var kept context.Context
	must(t, owner.Serve(t.Context(), "default:"+table, "k", func(ctx context.Context, _ region.Route) error {
		kept = ctx //nolint:fatcontext // It is looked at afterwards.
		_ = ctx.Done()
		return nil
	}))
	must(t, kept.Err())
	go func() {
		ended <- owner.Serve(t.Context(), table, "k", func(ctx context.Context, _ region.Route) error {
			derived, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			close(entered)
			<-derived.Done()
			return derived.Err()
		})
	}()
	<-entered
	heir := f.moveAway("k")
	if err := <-ended; !errors.Is(err, region.ErrUnknownOutcome) {
		t.Errorf("the poll ended with %v", err)
	}
	var refusal *region.Error
	harness.Eventually(t, "a refusal that names the heir", func() bool {
		return errors.As(owner.Serve(t.Context(), table, "k", nil), &refusal) && len(refusal.Newer) > 0
	})
	if refusal.Newer[0].Server != heir.name || !strings.Contains(refusal.Message, "went to "+heir.name) {
		t.Errorf("%v: %v", refusal, refusal.Newer)
	}
	events, err := f.Client().Admin().History(t.Context(), table)
	must(t, err)
	if n := len(events); events[n-2].Event != "assign" || events[n-1].Event != "move" || events[n-1].Previous != owner.name {
		t.Errorf("%+v", events)
	}
}

func TestARefusalFitsInTheTrailersThatAnyLibraryTakes(t *testing.T) {
	f := startFleet(t, overGRPC)
	key := strings.Repeat("\xff", region.MaxKeyBytes/2)
	old := f.owner(key)
	must(t, f.Split(table, key))
	if f.owner(key) == old {
		f.moveAway(key)
	}
	ctx := grpckit.WithKey(t.Context(), key)
	_, err := pb.NewPresenceClient(plain(t, old.name, grpc.WithMaxHeaderListSize(8<<10))).Announce(ctx, &pb.Visit{})
	if !errors.Is(grpckit.Kind(err), region.ErrStaleRoute) {
		t.Errorf("%.200v", err)
	}
}

func TestTheOlderOfTwoCopiesWithOneEndpointStops(t *testing.T) {
	f := startFleet(t, overGRPC)
	older := f.owner("k")
	newer, err := regionserver.Join(t.Context(), regionserver.Config{Cluster: f.Address(), Group: table, Endpoint: older.name}, older)
	must(t, err)
	defer func() { must(t, newer.Shutdown(t.Context())) }()
	if <-older.Done(); !errors.Is(older.Err(), region.ErrExists) || !newer.Leased() {
		t.Errorf("the older stopped with %v; the newer has a lease: %v", older.Err(), newer.Leased())
	}
}

func TestAFanOutCoversEachKeyOnceThroughSplitsAndMerges(t *testing.T) {
	f := startFleet(t, overGRPC)
	f.owner("a")
	var stop atomic.Bool
	var changes atomic.Int64
	var changing sync.WaitGroup
	defer changing.Wait()
	defer stop.Store(true)
	changing.Go(func() {
		for random, cut := rand.New(rand.NewPCG(1, 2)), map[string]bool{}; !stop.Load(); changes.Add(1) {
			key, change := string(rune('a'+random.IntN(12))), f.Split
			if cut[key] = !cut[key]; !cut[key] {
				change = f.Merge
			}
			if err := change(table, key); err != nil {
				t.Error(err)
			}
		}
	})
	for round := 0; changes.Load() < 60; round++ {
		wanted := []region.Range{{}, {Start: "bb", End: "jj"}, {Start: "c"}}[round%3]
		var mu sync.Mutex
		var parts []region.Range
		must(t, f.table.DoRange(t.Context(), wanted, func(ctx context.Context, r region.Route, part region.Range) error {
			return f.members[r.Server].ServeRange(ctx, table, part, func(_ context.Context, own region.Route) error {
				mu.Lock()
				defer mu.Unlock()
				parts = append(parts, part.Intersect(own.Range))
				return nil
			})
		}))
		slices.SortFunc(parts, func(a, b region.Range) int { return strings.Compare(a.Start, b.Start) })
		reached := wanted.Start
		for _, part := range parts {
			if part.Start != reached {
				t.Fatalf("%q was covered by %q", wanted, parts)
			}
			reached = part.End
		}
		if reached != wanted.End || len(parts) == 0 {
			t.Fatalf("%q was covered by %q", wanted, parts)
		}
	}
}
