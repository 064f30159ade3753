package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A role is what a text is for, which decides what becomes of a member that has no field of just its name.
type role int

const (
	argument role = iota // Its name may be in another case, but it must have a field.
	reply                // It may be a newer server's, and is passed over.
	entry                // It may be a newer release's, and has to be kept.
)

// errInexact says that a text has more than its type, so that encoding/json must not be given it as it is.
var errInexact = errors.New("the text has more than its type")

// A reader checks that a text fits a shape.
type reader struct {
	jsontext.Decoder
	text    bytes.Buffer
	as      role
	inexact bool
}

var readers = sync.Pool{New: func() any { return new(reader) }}

// admit returns the text to decode, or says what the decoder would silently change.
func (r *root) admit(data []byte, as role) ([]byte, error) {
	if r.form == scalar && len(data) > 0 && '0' <= data[0] && data[0] <= '9' && r.typ.Kind() < reflect.Float32 {
		return data, nil // The decoder is strict about integers.
	}
	err := r.read(data, as)
	if !errors.Is(err, errInexact) {
		return data, err
	}
	tree, err := parse(data, r.shape)
	if err != nil {
		return nil, err
	}
	return tree.appendTo(nil, false), nil
}

func (r *root) read(data []byte, as role) error {
	d := readers.Get().(*reader)
	defer func() {
		d.text = bytes.Buffer{}
		d.Reset(&d.text) // The pool must not hold on to the text.
		readers.Put(d)
	}()
	d.text, d.as, d.inexact = *bytes.NewBuffer(data), as, false
	d.Reset(&d.text)
	if err := d.value(r.shape); err != nil {
		return err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("there is more text after the value")
	}
	if d.inexact {
		return errInexact
	}
	return nil
}

func (d *reader) refuse(format string, args ...any) error {
	return at(string(d.StackPointer()), fmt.Errorf(format, args...))
}

// value reads one value. It leaves a value of the wrong kind for the decoder to refuse.
func (d *reader) value(s *shape) error {
	kind := d.PeekKind()
	if kind == 'n' {
		err := d.SkipValue()
		if err == nil && d.as != entry && !s.takesNull() {
			return d.refuse("null is not a value of type %v", s.typ)
		}
		return err
	}
	switch s = s.direct(); {
	case kind == '{' && s.form == record:
		return d.record(s)
	case kind == '{' && (s.form == mapping || s.form == dynamic):
		return d.mapping(s)
	case kind == '[' && (s.form == list || s.form == array || s.form == dynamic):
		return d.list(s)
	case kind == '[' && s.form == scalar && s.typ.Kind() == reflect.Slice: // Bytes may be given as numbers.
		return d.list(rootOf[[]int]().shape)
	case (kind == '{' || kind == '[') && s.form == custom && d.as == entry:
		d.inexact = d.inexact || !slices.Contains(whole, s.typ)
	case kind == '0':
		number, err := d.ReadValue()
		if err != nil || !rounds(number, s) {
			return err
		}
		if d.as != entry {
			return d.refuse("type %v would round the number %.40s", s.typ, number)
		}
		d.inexact = true
		return nil
	}
	return d.SkipValue()
}

func (s *shape) takesNull() bool {
	switch {
	case nilable(s.typ):
		return true
	case s.form == record:
		return len(s.fields) == 0
	}
	// A type's own method decides, but those of the standard library pass over a null.
	return has[json.Unmarshaler](reflect.PointerTo(s.typ)) && !slices.Contains(whole, s.typ)
}

// each reads an object or an array, and calls next to read each member or element.
func each(d *jsontext.Decoder, next func() error) error {
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() != '}' && d.PeekKind() != ']' {
		err = next()
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}

func (d *reader) record(s *shape) error {
	exact, folded := make([]bool, len(s.fields)), make([]bool, len(s.fields))
	return each(&d.Decoder, func() error {
		name, err := d.ReadToken()
		if err != nil {
			return err
		}
		text := name.String()
		i, err := s.find(text)
		switch {
		case i < 0 && d.as == argument:
			return d.refuse("unknown field %q", text)
		case i < 0:
			d.inexact = d.inexact || d.as == entry
			return d.SkipValue()
		case err != nil && d.as == argument:
			return d.refuse("%w", err)
		}
		again := exact[i] || folded[i]
		if s.fields[i].name == text {
			exact[i] = true
		} else {
			folded[i] = true
		}
		if again && d.as == argument {
			return d.refuse("field %s is given twice, in different case", s.fields[i].name)
		}
		d.inexact = d.inexact || again
		return d.value(s.fields[i].shape)
	})
}

func (d *reader) mapping(s *shape) error {
	elem, integers := s, map[string]bool{}
	if s.form == mapping {
		elem = s.elem
	}
	return each(&d.Decoder, func() error {
		name, err := d.ReadToken()
		if err != nil {
			return err
		}
		if s.form == mapping && d.as != entry && s.typ.Key().Kind() <= reflect.Uintptr && !encodes(s.typ.Key()) {
			key := plainInteger(name.String())
			if integers[key] {
				return d.refuse("the key is given twice")
			}
			integers[key] = true
		}
		return d.value(elem)
	})
}

// plainInteger gives one spelling to all those that the decoder takes for the same key, such as 1, +1 and 01.
func plainInteger(text string) string {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return strconv.FormatInt(n, 10)
	}
	return strings.TrimLeft(text, "0")
}

func (d *reader) list(s *shape) error {
	elem, length := s, 0
	if s.form != dynamic {
		elem = s.elem
	}
	err := each(&d.Decoder, func() error {
		length++
		return d.value(elem)
	})
	if err == nil && s.form == array && length != s.typ.Len() {
		if d.as != entry {
			return d.refuse("%d elements do not fit type %v", length, s.typ)
		}
		d.inexact = true
	}
	return err
}
