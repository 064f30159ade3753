package codec

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"google.golang.org/protobuf/proto"
)

// Dropped is the type of a field whose member is read as nothing, and is not written.
type Dropped struct{}

// UnmarshalJSON takes any value.
func (*Dropped) UnmarshalJSON([]byte) error { return nil }

// A form is how a type stands in JSON.
type form int

const (
	scalar  form = iota // a number, a string, a boolean or bytes
	record              // a struct
	mapping             // a map
	list                // a slice
	array
	pointer
	dynamic // an interface
	custom  // a type that encodes or decodes itself
	dropped
)

// A shape is what there is to know about a type's JSON.
type shape struct {
	typ    reflect.Type
	form   form
	elem   *shape
	fields []field
	// doubted is set for a custom type whose methods may not undo each other, so that each value has to be tried.
	doubted bool
	// message is set for a protobuf message that is within another type, and so is a struct like any other.
	message bool
}

type field struct {
	*shape
	name   string // in JSON
	goName string
	index  []int
	tagged bool
	// omits is set if the tag may leave out a value other than the zero value.
	omits bool
}

// A root is the shape of a type that a program has named, with what holds for the whole of it.
type root struct {
	*shape
	declared reflect.Type
	err      error // why JSON would lose values of it
	message  bool  // It is a pointer to a protobuf message.
	inspect  bool  // Only a value can show whether it would be lost.
	mayGrow  bool  // Another release may store more in it than this one can read.
	drops    bool  // It has a field that is [Dropped].
	plain    bool  // The quicker decoder can be given it.
	shapes   map[reflect.Type]*shape
}

var (
	roots    sync.Map // from reflect.Type to *root
	timeType = reflect.TypeFor[time.Time]()
	// whole has the custom types that are known to have no members to lose.
	whole = []reflect.Type{timeType, reflect.TypeFor[big.Int](), reflect.TypeFor[json.RawMessage]()}
)

func rootOf[T any]() *root { return rootFor(reflect.TypeFor[T]()) }

func rootFor(t reflect.Type) *root {
	if r, ok := roots.Load(t); ok {
		return r.(*root)
	}
	r := &root{declared: t, shapes: map[reflect.Type]*shape{}}
	if r.message = t.Kind() == reflect.Pointer && has[proto.Message](t); !r.message {
		r.shape = r.shapeOf(t, "")
		r.plain = r.allPlain()
	}
	roots.Store(t, r)
	return r
}

func has[I any](t reflect.Type) bool { return t.Implements(reflect.TypeFor[I]()) }
func encodes(t reflect.Type) bool    { return has[json.Marshaler](t) || has[encoding.TextMarshaler](t) }
func decodes(t reflect.Type) bool {
	return has[json.Unmarshaler](t) || has[encoding.TextUnmarshaler](t)
}

// refuse notes the first flaw. The shape is finished all the same, since what is stored must still be read.
func (r *root) refuse(path, format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if path != "" {
		err = fmt.Errorf("field %s: %w", path[1:], err)
	}
	r.err = cmp.Or(r.err, r.named(err))
}

func (r *root) shapeOf(t reflect.Type, path string) *shape {
	if s := r.shapes[t]; s != nil {
		return s
	}
	s, methods := &shape{typ: t}, reflect.PointerTo(t)
	r.shapes[t] = s
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Dropped]():
		s.form, r.drops = dropped, true
	case encodes(methods) || decodes(methods):
		r.custom(s, path)
	case kind == reflect.Struct:
		s.form, s.message = record, has[proto.Message](methods)
		r.mayGrow, r.inspect = true, r.inspect || s.message
		r.record(s, path)
	case kind == reflect.Pointer:
		s.form, s.elem = pointer, r.shapeOf(t.Elem(), path)
		r.inspect = r.inspect || nilable(t.Elem())
	case kind == reflect.Interface:
		s.form, r.inspect, r.mayGrow = dynamic, true, true
		if t.NumMethod() > 0 {
			r.refuse(path, "JSON cannot say which type is in the interface %v; use a concrete type", t)
		}
	case kind == reflect.Map:
		s.form, s.elem = mapping, r.shapeOf(t.Elem(), path)
		r.checkMap(s, path)
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && !encodes(reflect.PointerTo(t.Elem())):
	case kind == reflect.Slice:
		s.form, s.elem = list, r.shapeOf(t.Elem(), path)
	case kind == reflect.Array:
		s.form, s.elem, r.mayGrow = array, r.shapeOf(t.Elem(), path), true
	case kind > reflect.Float64 && kind != reflect.String:
		r.refuse(path, "JSON cannot hold a %v", t)
	}
	return s
}

func nilable(t reflect.Type) bool {
	return slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Interface, reflect.Map, reflect.Slice}, t.Kind())
}

func (r *root) checkMap(s *shape, path string) {
	key := s.typ.Key()
	plain := key.Kind() == reflect.String || reflect.Int <= key.Kind() && key.Kind() <= reflect.Uintptr
	writes, reads := has[encoding.TextMarshaler](key), has[encoding.TextUnmarshaler](reflect.PointerTo(key))
	if !plain && !reads || key.Kind() != reflect.String && writes != reads {
		r.refuse(path, "JSON cannot hold a map whose keys are of type %v", key)
	}
	r.inspect = r.inspect || reads
	if t := needsAddress(s.elem); t != nil {
		r.refuse(path, "JSON does not call the marshaller of %v in a map's value; use a pointer to it", t)
	}
}

// needsAddress returns a type that is held directly in s, and whose marshaller has a pointer for its receiver.
func needsAddress(s *shape) reflect.Type {
	switch {
	case s == nil:
	case s.form == custom && !encodes(s.typ) && encodes(reflect.PointerTo(s.typ)):
		return s.typ
	case s.form == array:
		return needsAddress(s.elem)
	case s.form == record:
		for _, f := range s.fields {
			if t := needsAddress(f.shape); t != nil {
				return t
			}
		}
	}
	return nil
}

// custom trusts a type that has both methods of a pair, and has not got them from a field that it embeds.
func (r *root) custom(s *shape, path string) {
	t, methods := s.typ, reflect.PointerTo(s.typ)
	inJSON := has[json.Marshaler](methods) || has[json.Unmarshaler](methods)
	s.form, s.doubted = custom, encodes(methods) != decodes(methods)
	r.mayGrow = r.mayGrow || inJSON && !slices.Contains(whole, t)
	if t.Kind() == reflect.Struct {
		for e := range t.Fields() {
			if !e.Anonymous || !encodes(e.Type) && !encodes(reflect.PointerTo(e.Type)) {
				continue
			}
			s.doubted = s.doubted || promoted(t)
			if promoted(t) && (e.Type.Kind() == reflect.Pointer || e.Type.Kind() == reflect.Interface) {
				r.refuse(path+"."+e.Name, "JSON would decode %v into this embedded field while it is nil; give it a name", t)
			}
			for f := range t.Fields() {
				if f.Name == e.Name || omitted(f) {
					continue
				}
				s.doubted = true
				if promoted(t) {
					r.refuse(path+"."+f.Name, "the marshaller of the embedded %v stands for all of %v; give that field a name", e.Type, t)
				}
			}
		}
	}
	r.inspect = r.inspect || s.doubted || t == timeType
}

// promoted reports whether t is known to have its marshaller only from an embedded field. The compiler writes
// such a method, but also those of a generic type, for which it therefore cannot tell.
func promoted(t reflect.Type) bool {
	for _, receiver := range []reflect.Type{t, reflect.PointerTo(t)} {
		method, found := receiver.MethodByName("MarshalJSON")
		if !has[json.Marshaler](reflect.PointerTo(t)) {
			method, found = receiver.MethodByName("MarshalText")
		}
		if found {
			pc := method.Func.Pointer()
			file, _ := runtime.FuncForPC(pc).FileLine(pc)
			return file == "<autogenerated>" && !strings.Contains(t.Name(), "[")
		}
	}
	return false
}

// omitted reports whether a field is left out on purpose, or has nothing to lose.
func omitted(f reflect.StructField) bool {
	return f.Tag.Get("json") == "-" || f.Name == "_" || !f.IsExported() && !f.Anonymous && f.Type.Size() == 0
}

// record finds a struct's members by the rules of encoding/json: of the fields that have one name, the
// shallowest is taken, or else the one with a tag.
func (r *root) record(s *shape, path string) {
	all := r.fieldsOf(s.typ, nil, path, nil)
	rank := func(f field) int {
		if f.tagged {
			return 2 * len(f.index)
		}
		return 2*len(f.index) + 1
	}
	for i, f := range all {
		hidden := false
		for j, other := range all {
			if i != j && f.name == other.name && rank(other) <= rank(f) {
				hidden = true
				r.refuse(f.goName, "JSON leaves it out, as %s has the name %q too", other.goName[1:], f.name)
			}
		}
		if !hidden {
			s.fields = append(s.fields, f)
		}
	}
}

func (r *root) fieldsOf(t reflect.Type, index []int, path string, within []reflect.Type) (fields []field) {
	within = append(within, t)
	generated := has[proto.Message](reflect.PointerTo(t))
	for f := range t.Fields() {
		if omitted(f) || generated && slices.Contains([]string{"state", "sizeCache", "unknownFields"}, f.Name) {
			continue
		}
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if strings.ContainsFunc(name, barredFromName) {
			name = ""
		}
		index, path, target := slices.Concat(index, f.Index), path+"."+f.Name, f.Type
		if target.Kind() == reflect.Pointer {
			target = target.Elem()
		}
		embedded := f.Anonymous && target.Kind() == reflect.Struct
		if !f.IsExported() && (!embedded || target != f.Type) {
			r.refuse(path, "JSON cannot keep it, as it is not exported; export it, or tag it `json:\"-\"`")
		}
		switch {
		case !f.IsExported() && !embedded:
		case embedded && name == "" && slices.Contains(within, target):
			r.refuse(path, "JSON leaves out a struct that is embedded in itself; give that field a name")
		case embedded && name == "":
			fields = append(fields, r.fieldsOf(target, index, path, within)...)
		case f.Tag.Get("protobuf_oneof") != "": // It is refused only if it is set.
			fields = append(fields, field{shape: &shape{typ: f.Type, form: dynamic}, name: f.Name, goName: path, index: index})
		default:
			option := func(o string) bool { return slices.Contains(strings.Split(options, ","), o) }
			omits := option("omitempty") && !generated && (f.Type.Kind() == reflect.Slice || f.Type.Kind() == reflect.Map) ||
				option("omitzero") && has[interface{ IsZero() bool }](reflect.PointerTo(target))
			r.inspect = r.inspect || omits
			fields = append(fields, field{r.shapeOf(f.Type, path), cmp.Or(name, f.Name), path, index, name != "", omits})
		}
	}
	return fields
}

// barredFromName reports whether encoding/json ignores a tag's name that has c.
func barredFromName(c rune) bool {
	return !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", c) && !unicode.IsLetter(c) && !unicode.IsDigit(c)
}

// direct returns the shape that s leads to through any pointers.
func (s *shape) direct() *shape {
	for s.form == pointer {
		s = s.elem
	}
	return s
}

var errAmbiguous = errors.New("it differs only in case from the names of several fields")

// find returns the index of the field that encoding/json gives a member to, or -1.
func (s *shape) find(name string) (index int, err error) {
	if index = slices.IndexFunc(s.fields, func(f field) bool { return f.name == name }); index >= 0 {
		return index, nil
	}
	for i, f := range s.fields {
		if strings.EqualFold(f.name, name) {
			if index >= 0 {
				return index, errAmbiguous
			}
			index = i
		}
	}
	return index, nil
}
