package shard

import (
	"bytes"
	"encoding/binary"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

func spoil(text string) func([]byte) []byte {
	return func(data []byte) []byte {
		return bytes.Replace(data, []byte(text), bytes.ToUpper([]byte(text)), 1)
	}
}

// holding returns the journal file that an entry is in.
func (w world) holding(r region.Region, line string) string {
	for _, name := range w.files(r, "journal.") {
		data, err := w.Get(w.t.Context(), name)
		must(w.t, err)
		if bytes.Contains(data, []byte(line)) {
			return name
		}
	}
	w.t.Fatalf("no file holds %s", line)
	return ""
}

func TestARealDirectoryKeepsEntriesAcrossSegmentsAndOwners(t *testing.T) {
	s := tempStore(t)
	large := strings.Repeat("x", segmentBytes/2)
	a := open(t, s, whole, 1)
	a.add("a", large, large, "b")
	a.addImaged("c", "d")
	a.add("e")
	b := open(t, s, whole, 2)
	is(t, a.try("late"), ErrFenced)
	equal(t, strings.ReplaceAll(b.ledger.String(), large, "X"), "a X X b c d e")
}

func TestATornTailIsCutAtAnyByte(t *testing.T) {
	inWorld(t, true, func(t *testing.T, w world) {
		for cut := 1; cut <= batchPrefixBytes+len("..torn"); cut++ {
			w.Memory = store.NewMemory()
			open(t, w.store(), whole, 1).add("kept", "torn")
			w.edit(w.holding(whole, "torn"), func(data []byte) []byte {
				return data[:bytes.Index(data, []byte("torn"))+len("torn")-cut]
			})
			open(t, w.store(), whole, 2).add("next")
			open(t, w.store(), whole, 3).holds("kept next")
		}
	})
}

func TestAValueThatLooksLikeABatchDoesNotTurnATornTailIntoDamage(t *testing.T) {
	inWorld(t, true, func(t *testing.T, w world) {
		lookalike := batch{3, []entry{{1, []byte("inner")}}}.appendTo(nil, 0)
		open(t, w.store(), whole, 1).add("kept", "torn"+string(lookalike))
		w.edit(w.holding(whole, "torn"), spoil("torn"))
		open(t, w.store(), whole, 2).holds("kept")
	})
}

func TestDamageInTheMiddleIsNotTakenForTheEnd(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		open(t, w.store(), whole, 1).add("first", "middle", "last")
		name := w.holding(whole, "middle")
		w.edit(name, spoil("middle"))
		w.refusesToOpen(whole, 2, name)
	})
}

func TestNoFlippedByteBeforeTheLastBatchGoesUnnoticed(t *testing.T) {
	inWorld(t, true, func(t *testing.T, w world) {
		open(t, w.store(), whole, 1).add("first", "middle", "last")
		name := w.holding(whole, "middle")
		data, err := w.Get(t.Context(), name)
		must(t, err)
		for at := range bytes.LastIndex(data, []byte(batchMagic)) {
			w.edit(name, func([]byte) []byte { return slices.Concat(data[:at], []byte{^data[at]}, data[at+1:]) })
			w.refusesToOpen(whole, uint64(at+2), name)
		}
	})
}

func TestAMissingFileIsNotTakenForTheEnd(t *testing.T) {
	for _, lost := range []string{"first", "middle"} {
		onBothJournals(t, func(t *testing.T, w world) {
			open(t, w.store(), whole, 1).add("first", "a")
			open(t, w.store(), whole, 2).add("middle", "b")
			open(t, w.store(), whole, 3).add("last")
			name := w.holding(whole, lost)
			w.remove(name)
			w.refusesToOpen(whole, 4, name)
		})
	}
}

func TestTheLossOfTheNewestSegmentIsNoticed(t *testing.T) {
	inWorld(t, true, func(t *testing.T, w world) {
		open(t, w.store(), whole, 1).add("first")
		open(t, w.store(), whole, 2).add("last")
		name := w.holding(whole, "last")
		w.remove(name)
		w.refusesToOpen(whole, 3, name)
	})
}

func TestAFileCutShortBeforeItsSuccessorIsDamage(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		open(t, w.store(), whole, 1).add("first", "middle", "a")
		open(t, w.store(), whole, 2).add("last")
		name := w.holding(whole, "middle")
		w.edit(name, func(data []byte) []byte {
			before, _, _ := bytes.Cut(data, []byte("middle"))
			return before[:len(before)-batchPrefixBytes-2] // at the very start of its batch
		})
		w.refusesToOpen(whole, 3, name)
	})
}

func TestTheImageBeforeStandsInForADamagedOne(t *testing.T) {
	for _, lines := range []string{"a", "a b", "a b c d"} {
		onBothJournals(t, func(t *testing.T, w world) {
			open(t, w.store(), whole, 1).addImaged(strings.Fields(lines)...)
			images := w.files(whole, "image.")
			w.edit(images[len(images)-1], flipMiddle)
			b := open(t, w.store(), whole, 2)
			b.holds(lines)
			b.checkpoint()
			equal(t, slices.Contains(w.files(whole, "image."), images[len(images)-1]), false)
			open(t, w.store(), whole, 3).holds(lines)
		})
	}
}

func TestTheImageBeforeStandsInForOneWithADamagedChunk(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.addImaged("a", "b")
		w.edit(a.ledger.chunks[1].Name, flipMiddle)
		open(t, w.store(), whole, 2).holds("a b")
	})
}

func TestWithNoGoodImageTheShardStopsAndNamesTheFile(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.addImaged("a", "b", "c")
		shared := a.ledger.chunks[0].Name
		w.remove(shared)
		w.refusesToOpen(whole, 2, shared)
		for _, name := range w.files(whole, "image.") {
			w.remove(name)
		}
		w.refusesToOpen(whole, 3, "journal.")
	})
}

func TestAJournalThatEndsBeforeTheImageIsDamage(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		open(t, w.store(), whole, 1).addImaged("a")
		for _, name := range append(w.files(whole, "journal."), w.files(whole, "tip.")...) {
			w.remove(name)
		}
		w.refusesToOpen(whole, 2, "journal.")
	})
}

func TestANewerFormatIsRefusedAndNotPassedOver(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		open(t, w.store(), whole, 1).addImaged("a")
		w.edit(w.files(whole, "image.")[0], func(data []byte) []byte {
			data[4] = formatVersion + 1
			data = data[:len(data)-checksumBytes]
			return binary.LittleEndian.AppendUint32(data, checksum(data))
		})
		_, err := tryOpen(t, w.store(), whole, 2)
		is(t, err, region.ErrInvalid)
		equal(t, strings.Contains(err.Error(), "newer format"), true)
	})
}

func TestAJournalCopiedToTheOtherKindOfStoreIsRefused(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		open(t, w.store(), whole, 1).add("a")
		w.appends = !w.appends
		_, err := tryOpen(t, w.store(), whole, 2)
		is(t, err, region.ErrInvalid)
	})
}

func TestAnAcknowledgedEndIsNeverTakenForATornTail(t *testing.T) {
	settles := map[string]func(*owner){
		"left idle": func(*owner) { time.Sleep(2 * noteObjectsAfter) },
		"released":  func(o *owner) { o.Release(o.tb.Context()) },
	}
	harms := map[string]func(w world, name string){
		"a flipped bit": func(w world, name string) {
			w.edit(name, func(data []byte) []byte { return bytes.Replace(data, []byte("last"), []byte("lasT"), 1) })
		},
		"cut short": func(w world, name string) {
			w.edit(name, func(data []byte) []byte { return bytes.SplitN(data, []byte("last"), 2)[0] })
		},
		"zeros": func(w world, name string) {
			w.edit(name, func(data []byte) []byte {
				clear(data[bytes.LastIndex(data, []byte(batchMagic)):])
				return data
			})
		},
		"deleted": world.remove,
	}
	for how, settle := range settles {
		for what, harm := range harms {
			t.Run(how+", "+what, func(t *testing.T) {
				onBothJournals(t, func(t *testing.T, w world) {
					a := open(t, w.store(), whole, 1)
					a.add("first", "last")
					settle(a)
					journal := w.files(whole, "journal.")
					name := journal[len(journal)-1]
					good, err := w.Get(t.Context(), name)
					must(t, err)
					harm(w, name)
					_, err = tryOpen(t, w.store(), whole, 2)
					is(t, err, region.ErrDamaged)

					w.remove(name)
					must(t, w.Create(t.Context(), name, good))
					open(t, w.store(), whole, 3).holds("first last")
				})
			})
		}
	}
}

func TestATornTailIsLoggedAsItIsCut(t *testing.T) {
	inWorld(t, true, func(t *testing.T, w world) {
		a := open(t, w.store(), whole, 1)
		a.add("first", "torn")
		a.Close()
		w.edit(w.files(whole, "journal.")[0], func(data []byte) []byte { return bytes.Replace(data, []byte("torn"), []byte("to\x00\x00"), 1) })
		var log strings.Builder
		b, err := tryConfig(t, Config{Store: w.store(), Region: whole, Log: slog.New(slog.NewTextHandler(&log, nil))}, 2)
		must(t, err)
		if b.holds("first"); !strings.Contains(log.String(), "torn write") || !strings.Contains(log.String(), "after_entry=1") {
			t.Errorf("the log says %q", log.String())
		}
	})
}
