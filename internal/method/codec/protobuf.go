package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

func (r *root) newMessage() proto.Message {
	return reflect.Zero(r.declared).Interface().(proto.Message).ProtoReflect().New().Interface()
}

// messageJSON refuses a message with unknown fields, which protojson would leave out.
func messageJSON(m proto.Message) ([]byte, error) {
	err := protorange.Range(m.ProtoReflect(), func(at protopath.Values) error {
		if at.Path.Index(-1).Kind() == protopath.UnknownAccessStep {
			number, _, _ := protowire.ConsumeTag(at.Index(-1).Value.Bytes())
			return fmt.Errorf("JSON cannot hold the unknown field %d of %v", number, at.Path[:at.Len()-1])
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return protojson.Marshal(m)
}

// freeForm has the messages whose members in JSON are not their fields.
var freeForm = []protoreflect.FullName{"google.protobuf.Any", "google.protobuf.Struct", "google.protobuf.Value"}

// withoutNewFields removes the members that a message has no field for. The decoder's own option for that
// also turns an enum's value that it does not know into zero. Text that does not fit is left for it to refuse.
func withoutNewFields(data []byte, message protoreflect.MessageDescriptor) []byte {
	var members map[string]json.RawMessage
	if message == nil || slices.Contains(freeForm, message.FullName()) || json.Unmarshal(data, &members) != nil || members == nil {
		return data
	}
	for name, value := range members {
		f := cmp.Or(message.Fields().ByJSONName(name), message.Fields().ByTextName(name))
		var list []json.RawMessage
		var entries map[string]json.RawMessage
		switch {
		case f == nil && !strings.HasPrefix(name, "["): // An extension's name is in brackets.
			delete(members, name)
		case f == nil || f.Message() == nil:
		case f.IsMap() && json.Unmarshal(value, &entries) == nil:
			for key := range entries {
				entries[key] = withoutNewFields(entries[key], f.MapValue().Message())
			}
			members[name], _ = json.Marshal(entries) // It has come from JSON, as have the others.
		case f.IsList() && json.Unmarshal(value, &list) == nil:
			for i := range list {
				list[i] = withoutNewFields(list[i], f.Message())
			}
			members[name], _ = json.Marshal(list)
		default:
			members[name] = withoutNewFields(value, f.Message())
		}
	}
	data, _ = json.Marshal(members)
	return data
}

// eachMessage visits m and the messages within it.
func eachMessage(m protoreflect.Message, visit func(protoreflect.Message)) {
	visit(m)
	m.Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case f.Message() == nil || f.IsMap() && f.MapValue().Message() == nil:
		case f.IsMap():
			for _, value := range v.Map().Range {
				eachMessage(value.Message(), visit)
			}
		case f.IsList():
			for i := range v.List().Len() {
				eachMessage(v.List().Get(i).Message(), visit)
			}
		default:
			eachMessage(v.Message(), visit)
		}
		return true
	})
}

// unknownFields returns those of the encoded fields whose numbers pass the test.
func unknownFields(fields []byte, keep func(protowire.Number) bool) (kept []byte) {
	for len(fields) > 0 {
		number, _, size := protowire.ConsumeField(fields)
		if size < 0 {
			return append(kept, fields...)
		}
		if keep(number) {
			kept = append(kept, fields[:size]...)
		}
		fields = fields[size:]
	}
	return kept
}

// dropReserved removes the unknown fields whose numbers are reserved, which is how a schema drops a field.
func dropReserved(m protoreflect.Message) {
	eachMessage(m, func(m protoreflect.Message) {
		if unknown := m.GetUnknown(); len(unknown) > 0 {
			m.SetUnknown(unknownFields(unknown, func(n protowire.Number) bool { return !m.Descriptor().ReservedRanges().Has(n) }))
		}
	})
}

// allUnknown returns the unknown fields of m at every depth, in an order of their own.
func allUnknown(m protoreflect.Message) []byte {
	var all [][]byte
	eachMessage(m, func(m protoreflect.Message) { all = append(all, m.GetUnknown()) })
	slices.SortFunc(all, bytes.Compare)
	return slices.Concat(all...)
}

// mergeMessage encodes m. A message that was read carries its own unknown fields. One that was built anew is
// given those of the stored message that it replaces.
func mergeMessage(m proto.Message, old []byte) ([]byte, error) {
	was := m.ProtoReflect().New()
	if len(old) == 0 || proto.Unmarshal(old, was.Interface()) != nil {
		return proto.Marshal(m)
	}
	if dropReserved(was); len(allUnknown(was)) == 0 {
		return proto.Marshal(m)
	}
	merged := was.New()
	proto.Merge(merged.Interface(), m)
	if err := carryFields(merged, was); err != nil {
		return nil, err
	}
	return proto.Marshal(merged.Interface())
}

var errElement = errors.New("an element has fields that this code does not know, " +
	"and it cannot tell whether a new one replaces it; change the element that was read, or reserve the fields' numbers")

func carryFields(m, was protoreflect.Message) (err error) {
	if len(m.GetUnknown()) == 0 {
		m.SetUnknown(was.GetUnknown())
	}
	for f, v := range m.Range {
		switch {
		case !was.Has(f) || f.Message() == nil || f.IsMap() && f.MapValue().Message() == nil:
		case f.IsMap():
			for key, value := range v.Map().Range {
				if old := was.Get(f).Map().Get(key); old.IsValid() {
					err = cmp.Or(err, carryFields(value.Message(), old.Message()))
				}
			}
		case f.IsList():
			err = checkElements(v.List(), was.Get(f).List())
		default:
			err = carryFields(v.Message(), was.Get(f).Message())
		}
		if err != nil {
			return fmt.Errorf("field %s: %w", f.Name(), err)
		}
	}
	return nil
}

// checkElements refuses a list that has lost an element with unknown fields and has gained one with none.
func checkElements(list, was protoreflect.List) error {
	// An element is known by its unknown fields, or if it has none by its value.
	identify := func(v protoreflect.Value) (id string, partial bool) {
		if unknown := allUnknown(v.Message()); len(unknown) > 0 {
			return "?" + string(unknown), true
		}
		data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(v.Message().Interface()) // If this fails, so will the whole.
		return "=" + string(data), false
	}
	left, partials, gained := map[string]int{}, 0, false
	for i := range was.Len() {
		id, partial := identify(was.Get(i))
		if left[id]++; partial {
			partials++
		}
	}
	for i := range list.Len() {
		id, partial := identify(list.Get(i))
		if left[id]--; left[id] < 0 {
			gained = gained || !partial
		} else if partial {
			partials--
		}
	}
	if gained && partials > 0 {
		return errElement
	}
	return nil
}
