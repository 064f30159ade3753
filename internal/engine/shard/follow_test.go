package shard

import (
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func catchUp(t *testing.T, f *Follower[int]) Status {
	t.Helper()
	status, err := f.CatchUp(t.Context())
	must(t, err)
	return status
}

func TestPromotionReplaysOnlyWhatIsMissing(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		f, l := follow(t, w.store(), whole)
		equal(t, len(w.files(whole, "")), 0)
		open(t, w.store(), whole, 1).add("a", "b")
		equal(t, catchUp(t, f).JournalID, 2)
		open(t, w.store(), whole, 2).add("c")
		b := promote(t, f, l, 3)
		b.holds("a b c")
		equal(t, l.loads, 1)
		_, err := f.CatchUp(t.Context())
		is(t, err, region.ErrInvalid)
	})
}

func TestAFollowerThatWasTrimmedPastStartsAgainFromTheImage(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.addImaged("a")
		f, l := follow(t, w.store(), whole)
		a.addImaged("b", "c", "d", "e")
		a.add("f")
		equal(t, catchUp(t, f).ImageID, 5)
		equal(t, l.String(), "a b c d e f")
		_, err := a.Retire(t.Context())
		must(t, err)
		_, err = f.CatchUp(t.Context())
		is(t, err, ErrRetired)
	})
}

func TestAPromotedFollowerNeverNamesDeletedChunks(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.addImaged("a")
		f, l := follow(t, w.store(), whole)
		a.Followed(FollowerStatus{"f", 1, 1})
		a.addImaged("b", "c", "d", "e")
		promote(t, f, l, 2).addImaged("f", "g")
		open(t, w.store(), whole, 3).holds("a b c d e f g")
	})
}

func TestAFollowerForgetsABatchThatNeverCounted(t *testing.T) {
	for _, after := range []string{"", " b"} {
		inWorld(t, true, func(t *testing.T, w world) {
			tr := w.trap()
			a := open(t, tr.Store, whole, 1)
			a.add("a")
			tr.failAt(w.batchWrite(false))
			is(t, a.try("ghost"), region.ErrUnknownOutcome)
			f, l := follow(t, w.store(), whole)
			equal(t, l.String(), "a ghost")
			w.Crash()
			if after != "" {
				open(t, w.store(), whole, 2).add("b")
			}
			promote(t, f, l, 3).holds("a" + after)
		})
	}
}
