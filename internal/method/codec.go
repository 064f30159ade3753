package method

// Values are of the user's types, which is why the encoders are given them as any.

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// Marshal returns the JSON of an argument or a reply.
func Marshal[T any](value T) ([]byte, error) {
	if m, ok := any(value).(proto.Message); ok {
		return protojson.Marshal(m)
	}
	return json.Marshal(value)
}

// message gives value a new protobuf message and returns that, if T is a pointer to one.
func message[T any](value *T) proto.Message {
	m, ok := any(*value).(proto.Message)
	if !ok {
		return nil
	}
	m = m.ProtoReflect().New().Interface()
	*value, _ = m.(T)
	return m
}

// UnmarshalReply passes over fields that it does not know, as a newer server may send.
func UnmarshalReply[T any](data []byte) (value T, err error) {
	if m := message(&value); m != nil {
		return value, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, m)
	}
	err = json.Unmarshal(data, &value)
	return value, err
}

// UnmarshalArgument refuses a field that it does not know, lest a misspelt or a newer one be ignored.
func UnmarshalArgument[T any](data []byte) (value T, err error) {
	switch m, kind := message(&value), reflect.TypeFor[T]().Kind(); {
	case len(data) == 0 && (m != nil || kind == reflect.Struct):
		return value, nil
	case len(data) == 0:
		return value, errors.New("it is missing")
	case m != nil:
		return value, protojson.Unmarshal(data, m)
	case kind < reflect.Array || kind == reflect.String || !json.Valid(data): // A number has no fields.
		err = json.Unmarshal(data, &value)
		return value, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&value)
	return value, err
}

// MarshalValue returns what an entry stores: a protobuf message's own encoding, or else JSON.
func MarshalValue[T any](value T) ([]byte, error) {
	if m, ok := any(value).(proto.Message); ok {
		return proto.Marshal(m)
	}
	return json.Marshal(value)
}

// UnmarshalValue undoes [MarshalValue].
func UnmarshalValue[T any](data []byte) (value T, err error) {
	if m := message(&value); m != nil {
		return value, proto.Unmarshal(data, m)
	}
	err = json.Unmarshal(data, &value)
	return value, err
}
