package rows

import (
	"slices"

	"github.com/tidwall/btree"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/region"
)

// A stack is layers, oldest first, under a memtable's rows. The newest record of a key is the one
// that shows. Readers see a region as a stack, and a checkpoint merges a part of one.
type stack struct {
	layers []layer
	recent *btree.Map[string, written]
}

func (s stack) get(key string) (stored string, err error) {
	if w, ok := s.recent.Get(key); ok {
		return w.stored, nil
	}
	for _, l := range slices.Backward(s.layers) {
		if stored, found, err := l.get(key); found || err != nil {
			return stored, err
		}
	}
	return "", nil
}

// tally counts the records within keys. It reads at most two pages of each layer.
func (s stack) tally(keys region.Range) (total chunk.Tally, err error) {
	for _, l := range s.layers {
		part, err := l.tally(keys)
		if err != nil {
			return total, err
		}
		total = total.Plus(part)
	}
	s.scanRecent(keys, false, func(key string, w written) bool {
		total = total.Plus(w.record(key).Tally())
		return true
	})
	return total, nil
}

// merge yields one record for each key within keys, deletes too, until yield returns false.
// It has the value of the newest, and hides what the oldest hides.
func (s stack) merge(keys region.Range, reverse bool, yield func(chunk.Record) bool) error {
	if keys.Empty() {
		return nil
	}
	older := make(walks, 0, 1) // An index has one layer, so its lookups allocate nothing here.
	if len(s.layers) > 1 {
		older = make(walks, 0, len(s.layers))
	}
	for _, l := range s.layers {
		older = append(older, l.walk(keys, reverse))
	}
	next, err := older.first()
	more := true
	s.scanRecent(keys, reverse, func(key string, w written) bool {
		for ; next.Key != "" && next.Key != key && (next.Key < key) != reverse; next, err = older.after(next.Key) {
			if more = yield(next); !more {
				return false
			}
		}
		if next.Key == key {
			w.hides = next.Hides
		}
		if more = err == nil && yield(w.record(key)); more && next.Key == key {
			next, err = older.after(key)
		}
		return more
	})
	for more && next.Key != "" && yield(next) {
		next, err = older.after(next.Key)
	}
	return err
}

func (s stack) scanRecent(keys region.Range, reverse bool, yield func(string, written) bool) {
	if !reverse {
		s.recent.Ascend(keys.Start, func(key string, w written) bool {
			return (keys.End == "" || key < keys.End) && yield(key, w)
		})
		return
	}
	down := func(key string, w written) bool { return key == keys.End || key >= keys.Start && yield(key, w) }
	if keys.End == "" {
		s.recent.Reverse(down)
	} else {
		s.recent.Descend(keys.End, down)
	}
}

// walks go through several layers side by side, oldest first. They are too few for a heap to pay.
type walks []walk

// first returns the record that comes next, whose key is "" at the end or after an error.
func (ws walks) first() (first chunk.Record, err error) {
	for i := range ws {
		switch w := &ws[i]; {
		case w.err != nil:
			return chunk.Record{}, w.err
		case w.at.Key == "":
		case w.at.Key == first.Key:
			first.Value = w.at.Value
		case first.Key == "" || (w.at.Key < first.Key) != w.reverse:
			first = w.at
		}
	}
	return first, nil
}

// after steps over the key of the first record, and returns the next.
func (ws walks) after(key string) (chunk.Record, error) {
	for i := range ws {
		if ws[i].at.Key == key {
			ws[i].step()
		}
	}
	return ws.first()
}
