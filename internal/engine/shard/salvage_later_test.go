package shard

import (
	"bytes"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

func TestAFlippedByteCostsASalvageOneBatchAtMostAndIsOwnedUpTo(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		r, lines := region.Region{Table: "t", UID: "u", ID: 1}, []string{"a", "b", "c", "d", "e", "f"}
		open(t, w.store(), r, 1).add(lines[:3]...)
		open(t, w.store(), r, 2).add(lines[3:]...)
		for _, name := range w.files(r, "journal") {
			data, err := w.Get(t.Context(), name)
			must(t, err)
			for at := range len(bytes.TrimRight(data, "\x00")) {
				flip := func(data []byte) []byte { data[at] ^= 1; return data }
				w.edit(name, flip)
				left, err := Salvage(t.Context(), w.store(), r, store.NewMemory())
				must(t, err)
				w.edit(name, flip)
				if len(left.Damage) == 0 {
					continue // It is in the last batch, and passes for a torn write.
				}
				kept := left.JournalID
				for _, span := range left.Later {
					for _, e := range span.Entries {
						equal(t, string(e.Data), lines[e.ID-1])
						kept++
					}
				}
				ownedUp := slices.ContainsFunc(left.Later, func(s Span) bool { return s.Lost })
				if lost := len(lines) - int(kept); lost > 1 || lost < 0 || lost == 1 && !ownedUp {
					t.Fatalf("byte %d of %s: got %+v", at, name, left)
				}
			}
		}
	})
}

func TestASalvageTakesNothingThatAFencedOwnerWrote(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		r := region.Region{Table: "t", UID: "u", ID: 1}
		fenced := open(t, w.store(), r, 1)
		fenced.add("first", "second", "third")
		open(t, w.store(), r, 2).add("fourth")
		if fenced.try("stale") == nil {
			t.Fatal("a fenced owner's write was acknowledged")
		}
		w.edit(w.holding(r, "second"), spoil("second"))
		left, err := Salvage(t.Context(), w.store(), r, store.NewMemory())
		must(t, err)
		var later string
		for _, span := range left.Later {
			for _, e := range span.Entries {
				later += string(e.Data) + " "
			}
		}
		equal(t, later, "third fourth ")
	})
}
