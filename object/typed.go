package object

import (
	"fmt"
	"iter"

	"github.com/rootmeta/rootmeta/internal/method/codec"
	"github.com/rootmeta/rootmeta/region"
)

// An Entry is one entry of an object, with a type. A pointer to a protobuf message is stored in
// protobuf's encoding, and anything else as JSON. A value that would not be read back as it was fails the call.
type Entry[T any] struct {
	o   *Object
	key string
}

// Dropped is the type for a field that a program no longer wants. Whatever is stored under the field's name is
// left out when the entry is next set, whereas a field that is just taken out of its struct would be kept.
//
//	type Account struct {
//		Balance int64
//		Frozen  object.Dropped
//	}
type Dropped = codec.Dropped

// Value returns the entry at key.
func Value[T any](o *Object, key string) Entry[T] { return Entry[T]{o, key} }

// Get returns the value, or the zero value if there is none.
func (e Entry[T]) Get() T {
	value, _ := e.Lookup()
	return value
}

// Lookup returns the value, and whether there is one.
func (e Entry[T]) Lookup() (value T, found bool) {
	if data, found := e.o.Get(e.key); found {
		return e.decode(data)
	}
	return value, false
}

func (e Entry[T]) decode(data []byte) (T, bool) {
	value, err := codec.UnmarshalValue[T](&e.o.reads, e.key, data)
	e.check(err)
	return value, err == nil
}

// Set writes the value. It keeps the stored fields that T lacks, as a newer release may have added them, and
// fails the call if it cannot tell where they belong. To be rid of one, see [Dropped].
func (e Entry[T]) Set(value T) {
	data, err := codec.MarshalValue(&e.o.reads, e.key, value, e.o.Get)
	e.check(err)
	e.o.Set(e.key, data)
}

// Delete removes the entry, if it is there.
func (e Entry[T]) Delete() { e.o.Delete(e.key) }

func (e Entry[T]) check(err error) {
	if err != nil {
		e.o.txn.Refuse(fmt.Errorf(`entry "%.64s": %w`, region.Escape(e.key), err))
	}
}

// Entries are those entries of an object whose keys have a prefix, as an ordered map with a type.
type Entries[T any] struct {
	o      *Object
	prefix string
}

// Map returns the entries under a prefix, such as "score/". Their keys are given and yielded without it.
func Map[T any](o *Object, prefix string) Entries[T] { return Entries[T]{o, prefix} }

// At returns the entry at key.
func (m Entries[T]) At(key string) Entry[T] { return Value[T](m.o, m.prefix+key) }

// Ascend yields the entries within keys, in order. The loop may write, and sees what it has written.
func (m Entries[T]) Ascend(keys region.Range) iter.Seq2[string, T] { return m.entries(keys, false) }

// Descend is [Entries.Ascend] from the high end down.
func (m Entries[T]) Descend(keys region.Range) iter.Seq2[string, T] { return m.entries(keys, true) }

func (m Entries[T]) entries(keys region.Range, reverse bool) iter.Seq2[string, T] {
	within := region.Range{Start: m.prefix + keys.Start, End: m.prefix + keys.End}
	if keys.End == "" {
		within.End = region.Prefix(m.prefix).End
	}
	return func(yield func(string, T) bool) {
		for key, data := range m.o.entries(within, reverse) {
			if value, ok := Value[T](m.o, key).decode(data); !ok || !yield(key[len(m.prefix):], value) {
				return
			}
		}
	}
}
