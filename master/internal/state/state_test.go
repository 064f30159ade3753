package state

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// lead begins a term on whatever earlier ones have left in a store.
func lead(t *testing.T, s store.Store, term uint64) *State {
	t.Helper()
	replica := NewReplica(s)
	journal, err := shard.Open(t.Context(), shard.Config{Store: s, Region: Region()}, term, replica)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { journal.Close() })
	ctx, resign := context.WithCancelCause(t.Context())
	return Lead(ctx, resign, term, replica, journal)
}

func commit(t *testing.T, s *State, edits ...Edit) {
	t.Helper()
	if err := s.Commit(edits...); err != nil {
		t.Fatal(err)
	}
}

func storedKeys(s *State) []string { return s.Root.replica.frozen().Keys() }

func TestTablesHaveTheKeysOfFormatOneAndADropTakesItsOwn(t *testing.T) {
	disk := store.NewMemory()
	s, r := lead(t, disk, 1), region.Route{Region: region.Region{Table: "t", UID: "u", Range: region.Range{Start: "m"}}}
	commit(t, s,
		s.Bootstrapped.Set(true), s.Paused.Set(true), s.Root.Put("", &wire.Route{}), s.Servers.Put("7", &wire.ServerRecord{}),
		s.Procedures.Put("p", &wire.ProcedureRecord{}), s.SplitKeys.Put("p", &wire.SplitKeys{}), s.Repairs.Put("p", &wire.RepairRecord{}), s.Outcomes.Put("p", &wire.Outcome{}),
		s.Restores.Put("t", &wire.Restore{}), s.Plans.Put("u", &wire.BeginRestoreRequest{}), s.Renewals.Heard("r"), s.Stagings.Heard("s"),
		s.Unassigned.Put(TableKey("u"), &wire.Vacancy{}), s.Unassigned.Put(TableKey("u2"), &wire.Vacancy{}), s.Recopy.Put(TableKey("u"), &wire.Flag{}),
		s.Predecessors.Put(RegionKey(r), &wire.Routes{}), s.Retired.Put(RegionKey(r), &wire.Route{}), s.Sealed.Put(RegionKey(r), &wire.Route{}),
		s.AutoBoundaries.Put(BoundaryKey(r), &wire.SoftBoundary{}),
	)
	kept := strings.Fields("bootstrapped outcome/p paused plan/u procedure/p renewed/r repair/p restore/t root server/7 splitkeys/p staged/s vacancy/u2/")
	ofTable := []string{"vacancy/u/", "recopy/u/", "heir/u/" + r.Hash(), "retired/u/" + r.Hash(), "sealed/u/" + r.Hash(), "soft/u/m"}

	s = lead(t, disk, 2)
	if diff := cmp.Diff(slices.Sorted(slices.Values(slices.Concat(kept, ofTable))), storedKeys(s)); diff != "" {
		t.Errorf("the keys (-want +got):\n%s", diff)
	}
	commit(t, s, s.ForgetTable("u")...)
	if diff := cmp.Diff(kept, storedKeys(s)); diff != "" {
		t.Errorf("the keys after a drop (-want +got):\n%s", diff)
	}
}

func TestADeposedMasterCommitsNothingAndResigns(t *testing.T) {
	disk := store.NewMemory()
	old := lead(t, disk, 1)
	lead(t, disk, 2)
	if err := old.Commit(old.Paused.Set(true)); err == nil || old.ctx.Err() == nil {
		t.Errorf("got %v, and the term's end %v", err, old.ctx.Err())
	}
	if lead(t, disk, 3).Paused.IsSet() {
		t.Error("the edit took effect")
	}
}

func TestWhatIsKeptForCallersAgesAlikeWhateverTheWallClockSays(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for _, skew := range []time.Duration{-year, 0, year} {
		for what, put := range map[string]func(*State, int64) Edit{
			"an outcome": func(s *State, at int64) Edit { return s.Outcomes.Put("id", &wire.Outcome{Time: at}) },
			"a renewal":  func(s *State, at int64) Edit { return s.Renewals.Put("id", &wire.Heard{Time: at}) },
			"a staging":  func(s *State, at int64) Edit { return s.Stagings.Put("id", &wire.Heard{Time: at}) },
		} {
			synctest.Test(t, func(t *testing.T) {
				disk, written := store.NewMemory(), time.Now().Add(skew).UnixMilli()
				first := lead(t, disk, 1)
				commit(t, first, put(first, written))
				clock := lead(t, disk, 2).Clock
				time.Sleep(time.Minute)
				if age := clock.since(written); age != time.Minute {
					t.Errorf("%s, from a master whose clock was off by %v: got the age %v, want a minute", what, skew, age)
				}
			})
		}
	}
}

func TestOutcomesAndRenewalsExpireOnlyPastTheirRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := lead(t, store.NewMemory(), 1)
		for _, id := range []string{"old", "new"} {
			commit(t, s, s.Outcomes.Put(id, &wire.Outcome{Time: s.Clock.NowMillis()}), s.Renewals.Heard(id))
			time.Sleep(retention/2 + time.Second)
		}
		s.Expire(t.Context())
		if got, want := storedKeys(s), []string{"outcome/new", "renewed/new"}; !slices.Equal(got, want) {
			t.Errorf("kept %q, want %q", got, want)
		}
	})
}
