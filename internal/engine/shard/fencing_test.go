package shard

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

func TestADeposedOwnerCommitsNothing(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.add("a")
		b := open(t, w.store(), whole, 2)
		is(t, a.try("late"), ErrFenced, region.ErrUnknownOutcome)
		is(t, a.try("later"), ErrFenced, region.ErrUnavailable)
		is(t, a.Recover(t.Context()), ErrFenced)
		is(t, a.Err(), ErrFenced)
		b.add("b")
		open(t, w.store(), whole, 3).holds("a b")
	})
}

func TestAClaimAtOrBelowAnothersFailsAndDisturbsNobody(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 5)
		for _, epoch := range []uint64{4, 5} {
			_, err := tryOpen(t, w.store(), whole, epoch)
			is(t, err, ErrFenced)
		}
		a.add("a")
		w.Crash()
		highest, err := HighestClaim(t.Context(), w.store(), whole)
		must(t, err)
		equal(t, highest, 5)
	})
}

func TestOfTwoWhoRaceForOneEpochTheSlowerLoses(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		slow := w.trap()
		resume := slow.pause(t, store.Call{Op: "list", Done: true}, func() error {
			_, err := tryOpen(t, slow.Store, whole, 1)
			return err
		})
		a := open(t, w.store(), whole, 1)
		is(t, resume(), ErrFenced)
		a.add("a")
	})
}

func TestAFailedOpenCanBeRepeatedByTheSameClaimant(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		open(t, w.store(), whole, 1).addImaged("a")
		tr := w.trap()
		c := Config{Store: tr.Store, Region: whole, Claimant: 7}
		tr.failAt(store.Call{Op: "get", Name: "image."})
		_, err := tryConfig(t, c, 2)
		is(t, err, region.ErrUnavailable)
		_, err = tryOpen(t, w.store(), whole, 2)
		is(t, err, ErrFenced)
		b, err := tryConfig(t, c, 2)
		must(t, err)
		b.add("b")
		b.holds("a b")
	})
}

func TestAnOwnerThatWakesAfterTrimmingIsStillFenced(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.add("a")
		open(t, w.store(), whole, 2).addImaged("b", "c", "d")
		open(t, w.store(), whole, 3).addImaged("e", "f", "g")
		is(t, a.try("late"), ErrFenced)
		open(t, w.store(), whole, 4).holds("a b c d e f g")
	})
}

func TestAFenceInATrimmedGapDoesNotCount(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.add("a")
		var b *owner
		slow := w.trap()
		resume := slow.pause(t, store.Call{Op: "create", Name: "claim."}, func() (err error) {
			b, err = tryOpen(t, slow.Store, whole, 2)
			return err
		})
		a.addImaged("b", "c", "d")
		must(t, resume())
		b.holds("a b c d")
		is(t, a.try("late"), ErrFenced)
		b.add("e")
		open(t, w.store(), whole, 3).holds("a b c d e")
	})
}

func TestAWriteWhoseReplyIsLostNeverHasItsNumberReused(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w world) {
		tr := w.trap()
		a := open(t, tr.Store, whole, 1)
		a.add("a")
		tr.failAt(w.batchWrite(true))
		is(t, a.try("lost"), region.ErrUnknownOutcome)
		open(t, w.store(), whole, 2).addImaged("b", "c", "d")
		is(t, a.try("other"), region.ErrUnavailable)
		is(t, a.Recover(t.Context()), ErrFenced)
		open(t, w.store(), whole, 3).holds("a lost b c d")
	})
}

func TestADeposedOwnersImageHoldsNothingThatItsSuccessorLacks(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		tr := w.trap()
		a := open(t, tr.Store, whole, 1)
		a.add("a")
		resume := tr.pause(t, store.Call{Op: "create", Name: "chunk."}, func() error {
			_, _, err := a.Checkpoint(t.Context())
			return err
		})
		b := open(t, w.store(), whole, 2)
		is(t, a.try("late"), ErrFenced)
		a.holds("a")
		is(t, resume(), ErrFenced)
		b.checkpoint() // finds the name image.1 taken
		b.add("b")
		open(t, w.store(), whole, 3).holds("a b")
	})
}

func TestADeposedOwnerDeletesNothing(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.addImaged("a", "b", "c")
		a.add("d")
		b := open(t, w.store(), whole, 2)
		images := len(w.files(whole, "image."))
		_, _, err := a.Checkpoint(t.Context())
		is(t, err, ErrFenced)
		equal(t, len(w.files(whole, "image.")), images+1)
		b.addImaged("e")
		open(t, w.store(), whole, 3).holds("a b c d e")
	})
}

func TestASlowClaimersSegmentDoesNotCutOffWhatALaterOwnerServed(t *testing.T) {
	inWorld(t, true, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.add("a")
		slow := w.trap()
		resume := slow.pause(t, store.Call{Op: "create", Name: "journal."}, func() error {
			_, err := tryOpen(t, slow.Store, whole, 2)
			return err
		})
		is(t, a.try("x"), region.ErrUnknownOutcome)
		c := open(t, w.store(), whole, 3)
		c.holds("a x")
		is(t, resume(), ErrFenced)
		open(t, w.store(), whole, 4).holds("a x")
	})
}

func TestAfterAFailedSyncNothingIsAnsweredUntilRecovery(t *testing.T) {
	inWorld(t, true, func(t *testing.T, w world) {
		tr := w.trap()
		a := open(t, tr.Store, whole, 1)
		a.add("a")
		tr.failAt(w.batchWrite(false))
		is(t, a.try("unsynced"), region.ErrUnknownOutcome)
		a.holds("a")
		is(t, a.Err(), region.ErrUnavailable)
		err := a.try("refused")
		is(t, err, region.ErrUnavailable)
		equal(t, errors.Is(err, region.ErrUnknownOutcome), false)

		must(t, a.Recover(t.Context()))
		must(t, a.Err())
		a.holds("a unsynced") // shown to readers from now on, so it must be on the disk
		w.Crash()
		open(t, w.store(), whole, 2).holds("a unsynced")
	})
}

func TestRecoveryFencesTheOwnersOwnWriteInFlight(t *testing.T) {
	inWorld(t, false, func(t *testing.T, w world) {
		tr := w.trap()
		a := open(t, tr.Store, whole, 1)
		a.add("a")
		delayed := dirOf(w, whole).path(file{first: 2}.name())
		tr.failAt(store.Call{Op: "create", Name: delayed})
		is(t, a.try("delayed"), region.ErrUnknownOutcome)
		must(t, a.Recover(t.Context()))
		if w.Create(t.Context(), delayed, nil) == nil {
			t.Fatal("the delayed write can still land")
		}
		a.add("b")
		open(t, w.store(), whole, 2).holds("a b")
	})
}

func TestOnlyAnOwnerWithNoWriteInDoubtLetsItsFenceBeTrimmed(t *testing.T) {
	for _, inDoubt := range []bool{false, true} {
		inWorld(t, false, func(t *testing.T, w world) {
			tr := w.trap()
			a := open(t, tr.Store, whole, 1)
			a.add("a")
			next := dirOf(w, whole).path(file{first: 2}.name())
			if inDoubt {
				tr.failAt(store.Call{Op: "create", Name: next})
				is(t, a.try("delayed"), region.ErrUnknownOutcome)
			}
			a.Release(t.Context())
			open(t, w.store(), whole, 2).addImaged("b", "c", "d")
			_, err := w.Get(t.Context(), next)
			equal(t, err == nil, inDoubt)
			open(t, w.store(), whole, 3).holds("a b c d")
		})
	}
}
