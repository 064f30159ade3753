package rows

import (
	"encoding/binary"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/region"
)

// An Entry is a write, a seal or a call on its way to the journal.
type Entry struct {
	Op               shard.Op
	header           header
	batch            *Batch
	object, response string // of a call
}

// CallEntry returns the entry of what a method wrote. With an id, the region remembers the response under that.
func CallEntry(id, object, response string, batch *Batch) Entry {
	return Entry{Op: opCall, header: header{requestID: id}, batch: batch, object: object, response: response}
}

// Raise returns an entry after which every version is higher than this one.
func Raise(version uint64) (shard.Op, []byte) { return opRaise, binary.AppendUvarint(nil, version) }

// Rows returns the number of its mutations.
func (e Entry) Rows() int { return e.batch.count }

// Empty reports whether there is nothing to record.
func (e Entry) Empty() bool { return e.batch.count == 0 && e.header.mark == mark{} }

// Check refuses an entry that a region cannot take, whatever it holds.
func (e Entry) Check(r region.Region) error {
	if e.Op == opWrite && e.header.seal == "" && objectrow.Holds(r.UID) {
		return ErrObjects(r.Table)
	}
	return e.batch.check(r)
}

// Encode returns an entry's bytes, given a recent view. It is Apply that decides, in journal order, whether the
// entry takes effect. Encode only keeps what is sure to be refused out of the journal.
func (s *State) Encode(e Entry, v *View) (_ []byte, err error) {
	if err := v.admit(s.region, e.Op, e.header); err != nil {
		return nil, err
	}
	if e.header.floor, err = v.nextFloor(e.header.requestID, s.engine.bounds.RequestBytes, time.Now()); err != nil {
		return nil, err
	}
	if e.Op != opCall {
		return e.header.encode(e.batch), nil
	}
	data := appendString(appendString(e.header.encode(&Batch{}), e.object), e.response)
	return append(data, e.batch.data...), nil
}
