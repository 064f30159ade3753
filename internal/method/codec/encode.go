package codec

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
)

// maxDepth is how deeply encoding/json lets a text nest when it reads it.
const maxDepth = 10_000

// encode returns the JSON of v, which is addressable, so that a marshaller with a pointer receiver is called.
func (r *root) encode(v reflect.Value) ([]byte, error) {
	data, err := json.Marshal(v.Addr().Interface())
	// The encoder writes this escape for a byte that is not UTF-8, and its errors name no field.
	var in inspection
	if r.inspect || err != nil || bytes.Contains(data, []byte(`\ufffd`)) {
		err = cmp.Or(in.value(v, r.shape), err)
	}
	if err == nil && r.form != scalar && !jsontext.Value(data).IsValid() { // A marshaller may repeat a name, say.
		_, err = jsontext.NewDecoder(bytes.NewBuffer(data)).ReadValue()
	}
	if err != nil || len(in.omissions) == 0 && !r.drops {
		return data, err
	}
	tree, err := parse(data, r.shape)
	if err != nil {
		return nil, err
	}
	for _, o := range in.omissions {
		tree.insert(o.path, o.json)
	}
	return tree.appendTo(nil, true), nil
}

// An inspection looks for the part of a value that would not come back.
type inspection struct {
	path      []step
	omissions []omission
}

// A step leads to a field, to a map's value, or to an element. It is put into words only when that is needed.
type step struct {
	name  string
	key   reflect.Value
	index int
}

// An omission is a field that its tag may have left out, though it would come back as another value.
type omission struct {
	path []string
	json []byte
}

func (in *inspection) names() []string {
	names := make([]string, len(in.path))
	for i, s := range in.path {
		names[i] = cmp.Or(s.name, strconv.Itoa(s.index))
		if s.key.IsValid() {
			names[i] = keyName(s.key)
		}
	}
	return names
}

// keyName returns the name that encoding/json gives to a map's key.
func keyName(key reflect.Value) string {
	one := reflect.MakeMap(reflect.MapOf(key.Type(), reflect.TypeFor[bool]()))
	one.SetMapIndex(key, reflect.ValueOf(true))
	data, _ := json.Marshal(one.Interface()) // If this fails, so has the whole.
	name, _ := jsontext.AppendUnquote(nil, bytes.TrimSuffix(bytes.TrimPrefix(data, []byte("{")), []byte(":true}")))
	return string(name)
}

func (in *inspection) lost(format string, args ...any) error {
	return at(strings.Join(append([]string{""}, in.names()...), "/"), fmt.Errorf(format, args...))
}

func (in *inspection) into(next step, v reflect.Value, s *shape) error {
	if len(in.path) == maxDepth {
		return in.lost("it has a cycle, or is nested more than %d deep", maxDepth)
	}
	in.path = append(in.path, next)
	err := in.value(v, s)
	in.path = in.path[:len(in.path)-1]
	return err
}

func (in *inspection) value(v reflect.Value, s *shape) (err error) {
	switch s.form {
	case scalar:
		return in.scalar(v)
	case pointer:
		if v.IsNil() {
			return nil
		}
		if nilable(s.elem.typ) && s.elem.form != custom && v.Elem().IsNil() {
			return in.lost("a pointer to a nil %v would come back as a nil pointer", s.elem.typ)
		}
		return in.value(v.Elem(), s.elem)
	case dynamic:
		return in.dynamic(v)
	case list, array:
		for i := 0; i < v.Len() && err == nil; i++ {
			err = in.into(step{index: i}, v.Index(i), s.elem)
		}
	case mapping:
		for entries := v.MapRange(); err == nil && entries.Next(); {
			if err = in.key(entries.Key()); err == nil {
				err = in.into(step{key: entries.Key()}, entries.Value(), s.elem)
			}
		}
	case record:
		return in.record(v, s)
	case custom:
		return in.custom(v, s)
	}
	return err
}

func (in *inspection) scalar(v reflect.Value) error {
	switch {
	case v.Kind() == reflect.String && !utf8.ValidString(v.String()):
		return in.lost("JSON cannot hold a string or a key that is not UTF-8; use []byte")
	case v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return in.lost("JSON cannot hold %v", v.Float())
	}
	return nil
}

func (in *inspection) key(v reflect.Value) error {
	if err := in.scalar(v); err != nil {
		return err
	}
	// The encoder writes a string as it is, but the decoder hands it to the type's method.
	if back, ok := reflect.TypeAssert[encoding.TextUnmarshaler](reflect.New(v.Type())); ok && v.Kind() == reflect.String {
		if back.UnmarshalText([]byte(v.String())) != nil || !reflect.ValueOf(back).Elem().Equal(v) {
			return in.lost("a key of type %v would come back changed", v.Type())
		}
		return nil
	}
	return in.text(v)
}

// text checks what a type's own method gives for a string.
func (in *inspection) text(v reflect.Value) error {
	if m, ok := addressOf(v).(encoding.TextMarshaler); ok {
		if text, err := m.MarshalText(); err == nil { // The encoder has reported an error.
			return in.scalar(reflect.ValueOf(string(text)))
		}
	}
	return nil
}

func (in *inspection) dynamic(v reflect.Value) error {
	switch v.Interface().(type) {
	case nil:
		return nil
	case bool, float64, string, []any, map[string]any:
		if v = v.Elem(); nilable(v.Type()) && v.IsNil() {
			return in.lost("a nil %v in an interface would come back as nil", v.Type())
		}
		return in.value(v, rootFor(v.Type()).shape)
	}
	return in.lost("the %v in an interface would come back as another type; declare its type", v.Elem().Type())
}

func (in *inspection) record(v reflect.Value, s *shape) error {
	if s.message && v.CanAddr() && len(v.Addr().Interface().(proto.Message).ProtoReflect().GetUnknown()) > 0 {
		return in.lost("JSON cannot hold the unknown fields of %v", s.typ)
	}
	for _, f := range s.fields {
		value, err := v.FieldByIndexErr(f.index)
		if err != nil {
			continue // It is within an embedded pointer that is nil.
		}
		if err := in.into(step{name: f.name}, value, f.shape); err != nil {
			return err
		}
		if f.omits && !value.IsZero() && seemsEmpty(value) {
			data, err := json.Marshal(addressOf(value))
			if err != nil {
				return err
			}
			in.omissions = append(in.omissions, omission{append(in.names(), f.name), data})
		}
	}
	return nil
}

func seemsEmpty(v reflect.Value) bool {
	if (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0 {
		return true
	}
	z, ok := addressOf(reflect.Indirect(v)).(interface{ IsZero() bool })
	return ok && z.IsZero()
}

// addressOf returns a pointer to v, or to a copy of it.
func addressOf(v reflect.Value) any {
	if v.CanAddr() {
		return v.Addr().Interface()
	}
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p.Interface()
}

func (in *inspection) custom(v reflect.Value, s *shape) error {
	if !v.CanInterface() {
		return nil
	}
	if t, ok := reflect.TypeAssert[time.Time](v); ok {
		if _, offset := t.Zone(); offset%60 != 0 || t.Year() < 0 || t.Year() > 9999 {
			return in.lost("JSON cannot hold the time %v: its year or its zone is out of range", t)
		}
		return nil
	}
	if !s.doubted {
		if has[json.Marshaler](reflect.PointerTo(s.typ)) {
			return nil
		}
		return in.text(v)
	}
	back := reflect.New(s.typ)
	data, err := json.Marshal(addressOf(v))
	if err == nil {
		err = json.Unmarshal(data, back.Interface())
	}
	if err == nil {
		err = differ(v, back.Elem(), true)
	}
	if err != nil {
		return in.lost("%v does not decode what it encodes: %w", s.typ, err)
	}
	return nil
}

var errChanged = errors.New("it comes back changed")

// differ compares like [reflect.DeepEqual], but names the field, and judges the parts that encode themselves by
// their JSON, since a time has a clock reading that is not meant to come back. It ends, as back has no cycle.
func differ(v, back reflect.Value, top bool) error {
	same := true
	switch kind := v.Kind(); {
	case !v.IsValid() || !back.IsValid() || v.Type() != back.Type():
		same = v.IsValid() == back.IsValid() && !v.IsValid()
	case !top && v.CanInterface() && trusted(v.Type()):
		a, _ := json.Marshal(addressOf(v))
		b, _ := json.Marshal(addressOf(back))
		same = bytes.Equal(a, b)
	case v.Type() == timeType: // It is in a field that is not exported, so only its presence can be seen.
		same = v.IsZero() == back.IsZero()
	case kind == reflect.Pointer || kind == reflect.Interface:
		return differ(v.Elem(), back.Elem(), false)
	case kind == reflect.Struct:
		for f := range v.Type().Fields() {
			if omitted(f) {
				continue
			}
			if err := differ(v.FieldByIndex(f.Index), back.FieldByIndex(f.Index), false); err != nil {
				return fmt.Errorf("field %s: %w", f.Name, err)
			}
		}
	case kind == reflect.Slice || kind == reflect.Array:
		same = v.Len() == back.Len()
		for i := 0; same && i < v.Len(); i++ {
			same = differ(v.Index(i), back.Index(i), false) == nil
		}
	case kind == reflect.Map:
		same = v.Len() == back.Len() && !slices.ContainsFunc(v.MapKeys(), func(key reflect.Value) bool {
			return differ(v.MapIndex(key), back.MapIndex(key), false) != nil
		})
	case kind == reflect.Func:
		same = v.IsNil() == back.IsNil()
	default:
		same = v.Equal(back)
	}
	if !same {
		return errChanged
	}
	return nil
}

func trusted(t reflect.Type) bool {
	r := rootFor(t)
	return !r.message && r.form == custom && !r.doubted
}
