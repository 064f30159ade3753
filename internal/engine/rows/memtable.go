package rows

import (
	"github.com/tidwall/btree"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
)

const (
	// A narrow B-tree, as each batch of the journal copies the nodes on its paths.
	treeDegree = 12
	// itemBytes is about what an item of a B-tree costs besides its key and value.
	itemBytes = 80
)

// written is the latest write to a row.
type written struct {
	stored string // "" for a delete
	hides  int64  // the size of the row that the layers hold under this key
}

func (w written) record(key string) chunk.Record {
	return chunk.Record{Key: key, Value: w.stored, Hides: w.hides}
}

// A memtable holds what has been written since an image.
type memtable struct {
	rows     *btree.Map[string, written]
	requests *btree.Map[string, string] // receipts, by request id
	newest   string                     // the highest of those ids, which most requests exceed
	size     chunk.Tally                // of the rows
	bytes    int64                      // of memory
}

func newMemtable() *memtable {
	return &memtable{rows: btree.NewMap[string, written](treeDegree), requests: btree.NewMap[string, string](treeDegree)}
}

// set records a write over a row of oldBytes.
func (m *memtable) set(key, stored string, oldBytes int64) {
	w := written{stored, oldBytes}
	earlier, replaced := m.rows.Set(key, w)
	m.bytes += int64(len(stored) - len(earlier.stored))
	if replaced {
		m.size = m.size.Minus(earlier.record(key).Tally())
		if w.hides = earlier.hides; w.hides != oldBytes {
			m.rows.Set(key, w)
		}
	} else {
		m.bytes += int64(len(key) + itemBytes)
	}
	m.size = m.size.Plus(w.record(key).Tally())
}

func (m *memtable) receipts(requestID string) (receipts string, found bool) {
	if requestID > m.newest {
		return "", false
	}
	return m.requests.Get(requestID)
}

func (m *memtable) remember(requestID, receipts string) {
	earlier, replaced := m.receipts(requestID)
	all := joinReceipts(earlier, receipts)
	m.requests.Load(requestID, all) // It is Set, but quick at the high end.
	m.newest = max(m.newest, requestID)
	m.bytes += int64(len(all) - len(earlier))
	if !replaced {
		m.bytes += requestIDBytes + itemBytes
	}
}
