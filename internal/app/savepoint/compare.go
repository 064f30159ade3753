package savepoint

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A Difference is a row or an object that is not as it was saved.
type Difference struct {
	Key string
	// Saved and Live say where it exists. An object exists if it has an entry or an alarm.
	Saved, Live bool
	// TooLarge says that it is an object which cannot be put back in one entry of the journal.
	TooLarge bool

	columns []*wire.Column          // of a row
	object  *wire.MendRequest_Saved // nil for a row
	bytes   int                     // of either
}

// eachPair visits each row key of the range, with its saved and its live row, of which one may be nil.
// It holds a chunk of the one and a page of the other.
func (r *Revert) eachPair(ctx context.Context, m *meter, visit func(saved, live *wire.Row) error) error {
	nextLive, stop := iter.Pull2(r.live.Scan(ctx, session.Scan{Keys: r.keys, Show: wire.ScanRequest_SHOW_STORED}))
	defer stop()
	live, err, _ := nextLive()
	// catchUp visits the live rows that come before a saved one, or all that are left.
	catchUp := func(saved *wire.Row) error {
		for ; live != nil && (saved == nil || bytes.Compare(live.GetKey(), saved.GetKey()) < 0); live, err, _ = nextLive() {
			if err := visit(nil, live); err != nil {
				return err
			}
		}
		return err
	}
	if err := r.savepoint.Scan(ctx, r.table, r.keys, func(rows []*wire.Row) error {
		for _, saved := range rows {
			if err := catchUp(saved); err != nil {
				return err
			}
			var twin *wire.Row
			if live != nil && bytes.Equal(live.GetKey(), saved.GetKey()) {
				twin = live
				live, err, _ = nextLive()
			}
			if err := visit(saved, twin); err != nil {
				return err
			}
		}
		m.add(len(rows))
		return nil
	}); err != nil {
		return err
	}
	return catchUp(nil)
}

// compare visits the differences, in order of key.
func (r *Revert) compare(ctx context.Context, m *meter, visit func(Difference) error) error {
	if r.Objects {
		return r.compareObjects(ctx, m, visit)
	}
	return r.eachPair(ctx, m, func(saved, live *wire.Row) error {
		if saved != nil && live != nil && slices.EqualFunc(saved.GetColumns(), live.GetColumns(), sameColumn) {
			return nil
		}
		d := Difference{Key: keyOf(saved, live), Saved: saved != nil, Live: live != nil, columns: saved.GetColumns()}
		d.bytes = len(d.Key) + proto.Size(saved)
		return visit(d)
	})
}

func sameColumn(a, b *wire.Column) bool {
	return a.GetName() == b.GetName() && bytes.Equal(a.GetValue(), b.GetValue())
}

func keyOf(saved, live *wire.Row) string { return string(cmp.Or(saved, live).GetKey()) }

func (r *Revert) compareObjects(ctx context.Context, m *meter, visit func(Difference) error) error {
	var o objectDifference
	finish := func() error {
		if o.writes == 0 {
			return nil
		}
		o.TooLarge = o.bytes > method.MaxSavedBytes || o.writes > method.MaxWrites || o.writeBytes > method.MaxWriteBytes
		return visit(o.Difference)
	}
	err := r.eachPair(ctx, m, func(saved, live *wire.Row) error {
		key, part, _ := objectrow.Split(keyOf(saved, live))
		if part != objectrow.Entry && part != objectrow.Alarm {
			r.Messages = r.Messages || part >= objectrow.Timer
			return nil
		}
		if saved != nil && !soundOfObject(saved) {
			return invalid("the savepoint's rows of %s are damaged: %.64s cannot be a row of an object", r.table.Name, region.Escape(keyOf(saved, nil)))
		}
		if key != o.Key {
			if err := finish(); err != nil {
				return err
			}
			o = objectDifference{Difference: Difference{Key: key, object: &wire.MendRequest_Saved{Uid: r.table.UID}}}
		}
		o.add(saved, live)
		return nil
	})
	if err != nil {
		return err
	}
	return finish()
}

// soundOfObject reports whether a method could have written an entry or an alarm.
func soundOfObject(row *wire.Row) bool {
	key, _, entry := objectrow.Split(string(row.GetKey()))
	columns := row.GetColumns()
	return len(columns) == 1 && columns[0].GetName() == objectrow.Column && method.CheckObjectKey(key) == nil &&
		len(entry) <= method.MaxEntryKeyBytes && len(columns[0].GetValue()) <= method.MaxValueBytes
}

// An objectDifference gathers the entries and the alarm of one object, and counts what its server would write.
type objectDifference struct {
	Difference
	writes, writeBytes int
}

func (o *objectDifference) add(saved, live *wire.Row) {
	row := keyOf(saved, live)
	_, part, entry := objectrow.Split(row)
	was, is := valueOf(saved), valueOf(live)
	same, valueBytes := bytes.Equal(was, is), len(was)
	if part == objectrow.Alarm { // Only its time counts: the server adds when it was set, if that is later.
		const alarmBytes = 16
		at, _ := objectrow.CutTime(string(was))
		now, _ := objectrow.CutTime(string(is))
		if same, valueBytes = at == now, alarmBytes; saved != nil {
			o.object.Alarm = &at
		}
	} else if saved != nil {
		e := &wire.MendRequest_Entry{Entry: []byte(entry), Value: was}
		if o.bytes += method.SavedBytes(e); o.bytes <= method.MaxSavedBytes {
			o.object.Entries = append(o.object.Entries, e)
		}
	}
	o.Saved, o.Live = o.Saved || saved != nil, o.Live || live != nil
	if !same || saved == nil || live == nil {
		o.writes, o.writeBytes = o.writes+1, o.writeBytes+len(row)+valueBytes
	}
}

func valueOf(row *wire.Row) []byte {
	if len(row.GetColumns()) == 0 {
		return nil
	}
	return row.GetColumns()[0].GetValue()
}
