package shard

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

func TestACheckpointBeginsAtTheEntryOrByteLimit(t *testing.T) {
	for _, c := range []Config{{CheckpointEntries: 3}, {CheckpointBytes: 6}} {
		onBothJournals(t, func(t *testing.T, w world) {
			c.Store, c.Region = w.store(), whole
			a, err := tryConfig(t, c, 1)
			must(t, err)
			a.add("aa", "bb")
			synctest.Wait()
			equal(t, a.Status().ImageID, 0)
			a.add("cc")
			synctest.Wait()
			equal(t, a.Status().ImageID, 3)
			id, written, err := a.Checkpoint(t.Context())
			equal(t, fmt.Sprint(id, written, err), "3 false <nil>")
		})
	}
}

func TestWritesGoOnDuringACheckpoint(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		tr := w.trap()
		a := open(t, tr.Store, whole, 1)
		a.add("a")
		resume := tr.pause(t, store.Call{Op: "create", Name: "chunk."}, func() error {
			_, _, err := a.Checkpoint(t.Context())
			return err
		})
		a.add("b")
		must(t, resume())
		equal(t, a.Status().ImageID, 1)
		open(t, w.store(), whole, 2).holds("a b")
	})
}

func TestFilesDoNotPileUp(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		for i := range 30 {
			a.addImaged(fmt.Sprint(i))
		}
		for kind, most := range map[string]int{"image.": 2, "chunk.": 4, "journal.": 2, "claim.": 1, "tip.": 1} {
			if names := w.files(whole, kind); len(names) > most {
				t.Errorf("more than %d of %v", most, names)
			}
		}
	})
}

func TestNothingIsTrimmedUntilTheImageIsDurable(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		tr := w.trap()
		a := open(t, tr.Store, whole, 1)
		a.addImaged("a", "b")
		a.add("c")
		before := fmt.Sprint(w.files(whole, "journal."), w.files(whole, "image."))
		tr.failAt(store.Call{Op: "create", Name: "image."})
		_, _, err := a.Checkpoint(t.Context())
		is(t, err, region.ErrUnavailable)
		equal(t, fmt.Sprint(w.files(whole, "journal."), w.files(whole, "image.")), before)
		equal(t, len(w.files(whole, "chunk.")), 3)

		a.checkpoint()
		equal(t, len(w.files(whole, "chunk.")), 3) // one more, and the failed one's is gone
		open(t, w.store(), whole, 2).holds("a b c")
	})
}

func TestASlowTrimSparesAChunkThatIsNotYetNamed(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		slowA, slowB := w.trap(), w.trap()
		a := open(t, slowA.Store, whole, 1)
		a.add("a")
		checkpoint := func(o *owner) func() error {
			return func() error {
				_, _, err := o.Checkpoint(t.Context())
				return err
			}
		}
		resumeA := slowA.pause(t, store.Call{Op: "list"}, checkpoint(a))
		b := open(t, slowB.Store, whole, 2)
		b.add("b")
		resumeB := slowB.pause(t, store.Call{Op: "create", Name: "image."}, checkpoint(b))
		is(t, resumeA(), ErrFenced)
		must(t, resumeB())
		for _, c := range b.ledger.chunks {
			_, err := ReadChunk(t.Context(), w, c)
			must(t, err)
		}
	})
}

// A stuckLedger's first snapshot never finishes of its own accord.
type stuckLedger struct {
	*ledger
	stuck bool
}

type stuckSnapshot struct{ Snapshot }

func (l *stuckLedger) Snapshot() Snapshot {
	if l.stuck {
		return l.ledger.Snapshot()
	}
	l.stuck = true
	return stuckSnapshot{l.ledger.Snapshot()}
}

func (stuckSnapshot) Write(ctx context.Context, _ func(context.Context, []byte) (Chunk, error), _ bool) (Contents, error) {
	<-ctx.Done()
	return Contents{}, ctx.Err()
}

func TestCloseAndRetireAbandonABackgroundCheckpoint(t *testing.T) {
	for _, retire := range []bool{false, true} {
		onBothJournals(t, func(t *testing.T, w world) {
			l := &ledger{store: w}
			s, err := Open(t.Context(), Config{Store: w.store(), Region: whole, CheckpointEntries: 1}, 1, &stuckLedger{ledger: l})
			must(t, err)
			adopt(t, s, l).add("a")
			synctest.Wait()
			equal(t, l.pending, 1)
			if retire {
				_, err = s.Retire(t.Context())
			} else {
				s.Close()
			}
			must(t, err)
			equal(t, l.pending, 0)
		})
	}
}

func TestALiveFollowerHoldsTheJournalBackWithinBounds(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.addImaged("a")
		a.Followed(FollowerStatus{"f", 1, 1})
		a.addImaged("second", "c", "d")
		held := w.holding(whole, "second")
		a.addImaged("e", "f")
		_, err := w.Get(t.Context(), held)
		equal(t, err != nil, true)

		equal(t, len(a.Status().Followers), 1)
		time.Sleep(followerTimeout + time.Second)
		equal(t, len(a.Status().Followers), 0)
	})
}
