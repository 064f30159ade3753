// Package codec turns a program's arguments, replies and entries into bytes, and back. A value arrives as it
// was, or else there is an error that names its type and the field.
//
// Package encoding/json maps values to JSON, as it did in every release, so stored bytes keep their meaning.
// The strict decoder of package jsontext judges the text: repeated names, bad Unicode and trailing data.
// What neither refuses is found in the type (shape.go), in the value (encode.go) or in how the text fits the
// type (decode.go). An entry also keeps the members that its type lacks (merge.go). Most types are decoded by a
// quicker package, to the same effect (plain.go).
package codec

// Values are of the user's types, which is why the encoders are given them as any.

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Check returns an error if T alone shows that JSON would lose some of its values.
func Check[T any]() error { return rootOf[T]().err }

// Marshal returns the JSON of an argument or a reply.
func Marshal[T any](value T) ([]byte, error) {
	switch n := any(&value).(type) { // A counter's call is the hot path.
	case *int64:
		return strconv.AppendInt(nil, *n, 10), nil
	case *int:
		return strconv.AppendInt(nil, int64(*n), 10), nil
	}
	r := rootOf[T]()
	switch {
	case r.err != nil:
		return nil, r.err
	case r.message:
		data, err := messageJSON(any(value).(proto.Message))
		return data, r.named(err)
	}
	addressable := value // A copy, so that the paths above allocate none.
	data, err := r.encode(reflect.ValueOf(&addressable).Elem())
	return data, r.named(err)
}

// UnmarshalArgument refuses a field that it does not know, lest a misspelt or a newer one be ignored.
func UnmarshalArgument[T any](data []byte) (value T, err error) {
	isStruct := reflect.TypeFor[T]().Kind() == reflect.Struct
	if isStruct && string(data) == "null" && rootOf[T]().form == record {
		return value, nil // This is how many clients spell a missing argument.
	}
	if len(data) > 0 {
		return unmarshal[T](data, argument)
	}
	if r := rootOf[T](); r.message {
		value, _ = r.newMessage().(T)
	} else if !isStruct {
		err = errors.New("it is missing")
	}
	return value, err
}

// UnmarshalReply passes over fields that it does not know, as a newer server may send.
func UnmarshalReply[T any](data []byte) (T, error) { return unmarshal[T](data, reply) }

func unmarshal[T any](data []byte, as role) (value T, err error) {
	r := rootOf[T]()
	if r.message {
		m := r.newMessage()
		value, _ = m.(T)
		if err = protojson.Unmarshal(data, m); err != nil && as == reply {
			err = protojson.Unmarshal(withoutNewFields(data, m.ProtoReflect().Descriptor()), m)
		}
		return value, r.named(err)
	}
	if data, err = r.admit(data, as); err == nil {
		err = decode(r, data, &value)
	}
	return value, r.named(err)
}

// UnmarshalValue reads what the entry at key stores. It is as lenient as the releases that may have stored it.
// It notes in reads what T has no field for.
func UnmarshalValue[T any](reads *Reads, key string, data []byte) (value T, err error) {
	r := rootOf[T]()
	if r.message {
		m := r.newMessage()
		value, _ = m.(T)
		err = proto.Unmarshal(data, m)
		dropReserved(m.ProtoReflect())
		return value, r.named(err)
	}
	if r.mayGrow {
		stored := r.parseUnlessExact(data)
		if stored != nil {
			data = stored.appendTo(nil, false)
		}
		reads.note(key, stored)
	}
	err = decode(r, data, &value)
	return value, r.named(err)
}

// MarshalValue returns what the entry at key is to store: a protobuf message's own encoding, or else JSON.
// That includes what T has no field for. It calls stored for the entry's bytes only if there can be any such.
func MarshalValue[T any](reads *Reads, key string, value T, stored func(key string) ([]byte, bool)) ([]byte, error) {
	r := rootOf[T]()
	if r.message {
		old, _ := stored(key)
		data, err := mergeMessage(any(value).(proto.Message), old)
		return data, r.named(err)
	}
	data, err := Marshal(value)
	if err != nil || !r.mayGrow {
		return data, err
	}
	old, _ := stored(key)
	data, err = reads.merge(r, key, data, old)
	return data, r.named(err)
}

func (r *root) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("type %v: %w", r.declared, err)
}

// at says where in a value something is wrong. The path is a JSON pointer, such as /Items/0/Name.
func at(path string, err error) error {
	if path == "" {
		return err
	}
	return fmt.Errorf("at %.200s: %w", path, err)
}
