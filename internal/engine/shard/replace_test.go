package shard

import (
	"sync/atomic"
	"testing"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// salvaged returns what is good of a shard, as the contents of an image and the store of its chunks.
func salvaged(t *testing.T, s store.Store, r region.Region) (Contents, store.Store, error) {
	scratch := store.NewMemory()
	if _, err := Salvage(t.Context(), s, r, scratch); err != nil {
		return Contents{}, nil, err
	}
	im, err := open(t, scratch, r, 2).Retire(t.Context())
	return im.Contents, scratch, err
}

func TestReplaceCanBeCutShortAtAnyCallAndRepeated(t *testing.T) {
	r := region.Region{Table: "t", UID: "u", ID: 1}
	for _, appends := range []bool{true, false} {
		for step, finished := int64(0), false; !finished; step++ {
			inWorld(t, appends, func(t *testing.T, w world) {
				ctx, earlier := t.Context(), open(t, w.store(), r, 1)
				earlier.addImaged("a")
				earlier.add("b")
				open(t, w.store(), r, 2).add("c")
				journal := w.files(r, "journal")
				w.edit(journal[len(journal)-1], func([]byte) []byte { return []byte("garbage") })
				left, err := Salvage(ctx, w.store(), r, store.NewMemory())
				must(t, err)
				equal(t, len(left.Damage), 1)
				equal(t, left.JournalID, 2)

				replace := func(s store.Store) error {
					return Replace(ctx, s, r, 3, left.FreeID, func() (Contents, store.Store, error) { return salvaged(t, s, r) })
				}
				var calls atomic.Int64
				finished = nil == replace(w.through(func(store.Call) error {
					if calls.Add(1) > step {
						return errInjected
					}
					return nil
				}))
				w.Crash()
				must(t, replace(w.store()))
				next := open(t, w.store(), r, 4)
				next.add("d")
				is(t, replace(w.store()), ErrFenced)
				open(t, w.store(), r, 5).holds("a b d")

				// The new journal does not pass for a whole history.
				w.remove(w.files(r, "image")[0])
				_, err = tryOpen(t, w.store(), r, 6)
				is(t, err, region.ErrDamaged)
			})
		}
	}
}
