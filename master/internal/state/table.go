package state

import (
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A keyspace is the keys that have one prefix. Its methods take and give them without it.
type keyspace struct {
	replica *Replica
	prefix  string
	changed wait.Signal
}

// Has reports whether there is a value at key.
func (k *keyspace) Has(key string) bool {
	_, found := k.replica.get(k.prefix + key)
	return found
}

// Keys yields the keys in order.
func (k *keyspace) Keys() iter.Seq[string] {
	return func(yield func(string) bool) {
		for key := range withPrefix(k.replica.frozen(), k.prefix, "") {
			if !yield(key[len(k.prefix):]) {
				return
			}
		}
	}
}

// Delete returns the edit that deletes a key.
func (k *keyspace) Delete(key string) Edit { return Edit{of: k, key: key} }

// Changed returns a channel that closes when an edit of these keys is next committed.
func (k *keyspace) Changed() <-chan struct{} { return k.changed.Next() }

// A Table is a keyspace whose values are one message of proto/rootmeta/v1/state.proto.
type Table[M proto.Message] struct{ keyspace }

// Get returns a copy of the value at key, or nil.
func (t *Table[M]) Get(key string) (m M, found bool) {
	value, found := t.replica.get(t.prefix + key)
	if found {
		m = decode[M](t.prefix+key, value)
	}
	return m, found
}

// All yields the keys and their values, in order.
func (t *Table[M]) All() iter.Seq2[string, M] { return t.Scan("", "") }

// Scan is All for the keys that have a prefix, from prefix+from.
func (t *Table[M]) Scan(prefix, from string) iter.Seq2[string, M] {
	return func(yield func(string, M) bool) {
		for key, value := range withPrefix(t.replica.frozen(), t.prefix+prefix, from) {
			if !yield(key[len(t.prefix):], decode[M](key, value)) {
				return
			}
		}
	}
}

// Put returns the edit that stores m, as it stands when that is committed.
func (t *Table[M]) Put(key string, m M) Edit { return Edit{of: &t.keyspace, key: key, value: m} }

// decode panics on failure: a master encoded the value, and a checksum has guarded it since.
func decode[M proto.Message](key string, value []byte) (m M) {
	m = m.ProtoReflect().Type().New().Interface().(M)
	if err := proto.Unmarshal(value, m); err != nil {
		panic(fmt.Sprintf("master state %q: %v", key, err))
	}
	return m
}

// A Flag is one key that is there or is not.
type Flag struct{ keyspace keyspace }

// IsSet reports whether the key is there.
func (f *Flag) IsSet() bool { return f.keyspace.Has("") }

// Set returns the edit that sets or clears the flag.
func (f *Flag) Set(on bool) Edit {
	if on {
		return Edit{of: &f.keyspace, value: &wire.Flag{}}
	}
	return f.keyspace.Delete("")
}

// An Edit does nothing until it is given to [State.Commit].
type Edit struct {
	of          *keyspace
	key         string
	value       proto.Message // nil to delete
	wholePrefix bool
}

func (e Edit) addTo(entry *wire.StateEdit) error {
	switch key := []byte(e.of.prefix + e.key); {
	case e.wholePrefix:
		entry.DeletePrefix = append(entry.DeletePrefix, key)
	case e.value == nil:
		entry.Delete = append(entry.Delete, key)
	default:
		value, err := proto.Marshal(e.value)
		entry.Put = append(entry.Put, &wire.StateEdit_Pair{Key: key, Value: value})
		return err
	}
	return nil
}
