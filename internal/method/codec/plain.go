package codec

import (
	"encoding/json"
	"reflect"
	"regexp"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// Package encoding/json goes through a text a byte at a time, and twice. Its successor is several times as fast, and
// has options to behave as it does. But the successor knows more tags and more methods, so it is given only plain types.
// Whatever it refuses goes to encoding/json, which therefore still decides what is an error, and how that is worded.
var asEncodingJSON = jsonv2.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	jsonv1.ReportErrorsWithLegacySemantics(false), // That takes a pass of its own over the text.
	jsontext.AllowDuplicateNames(false),
	jsontext.AllowInvalidUTF8(false),
	jsonv2.WithUnmarshalers(jsonv2.UnmarshalFunc(func(text []byte, t *time.Time) error { return t.UnmarshalJSON(text) })),
)

// decode is [json.Unmarshal] into a zero value.
func decode[T any](r *root, data []byte, value *T) error {
	if r.plain {
		if jsonv2.Unmarshal(data, value, asEncodingJSON) == nil {
			return nil
		}
		*value = *new(T)
	}
	return json.Unmarshal(data, value)
}

var plainTag = regexp.MustCompile(`^[\w-]*(,omitempty|,omitzero)*$`)

// allPlain reports whether the two decoders make the same of every part of the type.
func (r *root) allPlain() bool {
	for _, s := range r.shapes {
		if !s.plain() {
			return false
		}
	}
	return true
}

func (s *shape) plain() bool {
	switch {
	case s.typ == timeType:
		return true
	case s.form == custom, s.form == dropped, s.typ == reflect.TypeFor[json.Number]():
		return false
	case has[jsonv2.UnmarshalerFrom](reflect.PointerTo(s.typ)):
		return false
	case s.form == mapping:
		return predeclared(s.typ.Key())
	case s.form == scalar && s.typ.Kind() == reflect.Slice:
		return predeclared(s.typ.Elem())
	case s.form == record:
		for f := range s.typ.Fields() {
			if f.Anonymous || !plainTag.MatchString(f.Tag.Get("json")) {
				return false
			}
		}
	}
	return true
}

// predeclared reports whether t is one of the language's own named types, which have no methods.
func predeclared(t reflect.Type) bool { return t.Name() != "" && t.PkgPath() == "" }
