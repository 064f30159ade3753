package shard

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

var daughters = []region.Region{left, right}

// split retires a shard that holds lines, and derives its daughters.
func (w world) split(lines ...string) Image {
	a := open(w.t, w.store(), whole, 1)
	a.add(lines...)
	im, err := a.Retire(w.t.Context())
	must(w.t, err)
	for _, daughter := range daughters {
		must(w.t, Derive(w.t.Context(), w.store(), daughter, im.Contents))
	}
	return im
}

func (w world) sweep() bool {
	w.t.Helper()
	finished, err := NewSweep(w.store()).Shard(w.t.Context(), whole, daughters, false)
	must(w.t, err)
	return finished
}

func (w world) hasOnlyFences(r region.Region) {
	w.t.Helper()
	fences := slices.Concat(w.files(r, "claim."), w.files(r, retiredName))
	most := len(fences)
	if !w.appends {
		most += len(w.files(r, "claim."))
	}
	if all := w.files(r, ""); len(fences) == 0 || len(all) > most {
		w.t.Fatalf("the shard has %v", all)
	}
}

func TestNoWriteIsAcknowledgedAfterTheLastImage(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		tr := w.trap()
		a := open(t, tr.Store, whole, 1)
		a.add("a")
		retire := func() error {
			_, err := a.Retire(t.Context())
			return err
		}
		resume := tr.pause(t, store.Call{Op: "create", Name: "image."}, retire)
		is(t, a.try("during"), region.ErrUnavailable)
		must(t, resume())
		is(t, a.try("after"), region.ErrUnavailable)
		must(t, retire())
		_, err := tryOpen(t, w.store(), whole, 2)
		is(t, err, ErrRetired)
	})
}

func TestAnyServerCanDeriveDaughtersAfterTheOwnerDies(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		tr := w.trap()
		a := open(t, tr.Store, whole, 1)
		a.add("a")
		tr.failAt(store.Call{Op: "create", Name: retiredName})
		_, err := a.Retire(t.Context())
		is(t, err, region.ErrUnavailable)
		w.Crash()

		_, err = tryOpen(t, w.store(), whole, 2)
		is(t, err, ErrRetired)
		im, retired, err := Retired(t.Context(), w.store(), whole)
		must(t, err)
		equal(t, retired, true)
		must(t, Derive(t.Context(), w.store(), left, im.Contents))
		open(t, w.store(), left, 3).addImaged("b", "c")
		must(t, Derive(t.Context(), w.store(), left, im.Contents))
		open(t, w.store(), left, 4).holds("a b c")
	})
}

func TestADeposedOwnerCannotRetireTheShard(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.add("a")
		b := open(t, w.store(), whole, 2)
		_, err := a.Retire(t.Context())
		is(t, err, ErrFenced)
		_, retired, err := Retired(t.Context(), w.store(), whole)
		equal(t, fmt.Sprint(retired, err), "false <nil>")
		b.add("b")
		open(t, w.store(), whole, 3).holds("a b")
	})
}

func TestAShardThatWasNeverWrittenCanBeSplit(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		w.split()
		open(t, w.store(), left, 2).holds("")
	})
}

func TestADaughterWithoutHerFirstImageIsNotEmpty(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		w.split("a")
		open(t, w.store(), left, 2).add("b")
		first := w.files(left, "image.")[0]
		w.edit(first, flipMiddle)
		w.refusesToOpen(left, 3, first)
		w.remove(first)
		w.refusesToOpen(left, 4, first)
		is(t, Derive(t.Context(), w.store(), left, Contents{}), region.ErrConflict)
	})
}

func TestAChunkStaysUntilBothDaughtersHaveLetItGo(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		w.split("a")
		open(t, w.store(), left, 2).addImaged("b", "c", "d", "e")
		equal(t, w.sweep(), false)
		sibling := open(t, w.store(), right, 3)
		sibling.holds("a")
		sibling.addImaged("x", "y", "z")
		equal(t, w.sweep(), false) // her image before still names it
		sibling.addImaged("zz")
		equal(t, w.sweep(), true)
		w.hasOnlyFences(whole)

		_, err := tryOpen(t, w.store(), whole, 4)
		is(t, err, ErrRetired)
		r, retired, err := describe(t.Context(), w.store(), whole.UID, whole.Hash())
		equal(t, fmt.Sprint(r, retired, err), fmt.Sprint(whole, true, nil))
		open(t, w.store(), right, 5).holds("a x y z zz")
	})
}

func TestASweepThatCannotSeeEveryLiveImageDeletesNothing(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		w.split("a")
		open(t, w.store(), left, 2).addImaged("b", "c", "d", "e")
		before := fmt.Sprint(w.files(whole, ""))
		refused := func(s store.Store, live []region.Region, kind error) {
			t.Helper()
			_, err := NewSweep(s).Shard(t.Context(), whole, live, false)
			is(t, err, kind)
			equal(t, fmt.Sprint(w.files(whole, "")), before)
		}
		refused(w.store(), []region.Region{left}, region.ErrInvalid)
		tr := w.trap()
		tr.failAt(store.Call{Op: "list", Name: right.Hash(), Done: true})
		refused(tr.Store, daughters, region.ErrUnavailable)
		w.edit(w.files(right, "image.")[0], flipMiddle)
		refused(w.store(), daughters, region.ErrDamaged)
		w.remove(w.files(right, "image.")[0])
		refused(w.store(), daughters, region.ErrUnavailable)

		_, err := NewSweep(w.store()).Shard(t.Context(), left, nil, false)
		is(t, err, region.ErrConflict)
	})
}

func TestDropFencesOwnersAndLeavesOnlyFences(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		w.split("a")
		a := open(t, w.store(), left, 2)
		a.addImaged("b")
		f, _ := follow(t, w.store(), left)
		open(t, w.store(), right, 3).add("spoiled")
		w.edit(w.holding(right, "spoiled"), spoil("spoiled"))
		for range 2 {
			must(t, Drop(t.Context(), w.store(), whole.UID, 4, inDoubt))
		}
		is(t, a.try("late"), ErrFenced)
		_, err := f.CatchUp(t.Context())
		is(t, err, ErrRetired)
		hashes, err := List(t.Context(), w.store(), whole.UID)
		must(t, err)
		equal(t, len(hashes), 3)
		for _, r := range []region.Region{whole, left, right} {
			w.hasOnlyFences(r)
			_, retired, err := describe(t.Context(), w.store(), r.UID, r.Hash())
			equal(t, fmt.Sprint(retired, err), "true <nil>")
		}
	})
}

func TestARegionFirstClaimedAfterItsTableWasDroppedTakesNoWrite(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		slow := w.trap()
		resume := slow.pause(t, store.Call{Op: "list", Done: true}, func() error {
			_, err := tryOpen(t, slow.Store, whole, 1)
			return err
		})
		must(t, Drop(t.Context(), w.store(), whole.UID, 2, inDoubt))
		is(t, resume(), ErrRetired, ErrFenced)
	})
}

func TestALateDropSparesTheTableThatWasRestoredSince(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		open(t, w.store(), heir, 1).add("old")
		must(t, Drop(t.Context(), w.store(), whole.UID, 2, inDoubt))
		restored := open(t, w.store(), whole, 3)
		restored.add("a")
		im, err := restored.Retire(t.Context())
		must(t, err)
		for _, daughter := range daughters {
			must(t, Derive(t.Context(), w.store(), daughter, im.Contents))
		}
		opened := open(t, w.store(), left, 4)

		must(t, Drop(t.Context(), w.store(), whole.UID, 2, inDoubt))
		opened.add("b")
		open(t, w.store(), right, 5).holds("a")
		for r, want := range map[region.Region]bool{heir: true, left: false} {
			_, retired, err := describe(t.Context(), w.store(), r.UID, r.Hash())
			equal(t, fmt.Sprint(retired, err), fmt.Sprint(want, nil))
		}
	})
}

func TestDropDeletesADaughterThatWasNeverOpened(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		w.split("a")
		must(t, Drop(t.Context(), w.store(), whole.UID, 2, inDoubt))
		w.hasOnlyFences(left)
	})
}

func TestDeathIsForGood(t *testing.T) {
	s := store.NewMemory()
	for range 2 {
		must(t, DeclareDead(t.Context(), s, 7))
	}
	s.Crash()
	for startCode, want := range map[uint64]bool{7: true, 8: false} {
		dead, err := IsDead(t.Context(), s, startCode)
		must(t, err)
		equal(t, dead, want)
	}
	view, cut := s.Attach()
	cut()
	_, err := IsDead(t.Context(), view, 8)
	is(t, err, region.ErrUnavailable)
}

// inDoubt says of any region that an owner may not have confirmed its close.
func inDoubt(region.Region) bool { return false }

func TestARetirementTellsOfThePredecessorsThatItsLastImageDoesNotNeed(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		w.split("a")
		var released []string
		a, err := tryConfig(t, Config{Store: w.store(), Region: left, Released: func(_, hash string) { released = append(released, hash) }}, 2)
		must(t, err)
		a.addImaged("b", "c", "d") // The last of these merges the chunks, but the image before it is kept.
		equal(t, len(released), 0)
		_, err = a.Retire(t.Context())
		must(t, err)
		equal(t, fmt.Sprint(released), fmt.Sprint([]string{whole.Hash()}))
	})
}
