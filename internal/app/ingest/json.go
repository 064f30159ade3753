package ingest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rootmeta/rootmeta/region"
)

// maxDepth bounds the nesting of arrays and objects.
const maxDepth = 256

// A flaw is what is wrong with a text, and where.
type flaw struct {
	offset int
	cause  string
}

func (f *flaw) Error() string { return f.cause }

// position returns the line of the flaw in text, and its column in characters. Both start at 1.
func (f *flaw) position(text []byte) (line, column int) {
	before := text[:f.offset]
	line = 1 + bytes.Count(before, []byte("\n")) + bytes.Count(before, []byte("\r")) - bytes.Count(before, []byte("\r\n"))
	return line, 1 + utf8.RuneCount(before[bytes.LastIndexAny(before, "\r\n")+1:])
}

// A scanner reads JSON, and what RocketMQ adds to it: names that are bare integers, or objects.
// It copies numbers and strings as they are spelled, so nothing is rounded. encoding/json would
// refuse those names, and accept text that is not Unicode and names that repeat.
type scanner struct {
	text  []byte
	at    int
	depth int
	out   []byte // the compact JSON of what value has read
	// keepBytes, unless it is 0, is the size past which a field's JSON is only measured.
	keepBytes, droppedBytes int
}

// A field is one member of an object.
type field struct {
	name string
	// offset is where the name begins in the text, and valueOffset where the value does.
	offset, valueOffset int
	// json is compact, and good only until the next field. Past keepBytes only its first byte is right.
	json      []byte
	jsonBytes int
}

// eachField reads an object, and calls visit with each of its members.
func (s *scanner) eachField(visit func(field) error) error {
	if s.peek() != '{' {
		return s.unexpected("an object")
	}
	return s.sequence('}', func() error {
		s.out = s.out[:0]
		f := field{offset: s.at}
		if err := s.name(); err != nil {
			return err
		}
		var whole bool
		if f.name, whole = unquote(s.out[:len(s.out)-1]); !whole {
			return &flaw{f.offset, "a name holds half of a surrogate pair"}
		}
		s.peek()
		s.out, s.droppedBytes, f.valueOffset = s.out[:0], 0, s.at
		if err := s.value(); err != nil {
			return err
		}
		f.json, f.jsonBytes = s.out, len(s.out)+s.droppedBytes
		return visit(f)
	})
}

// end refuses anything but white space.
func (s *scanner) end() error {
	if s.peek(); s.at < len(s.text) {
		return s.unexpected("nothing after the object")
	}
	return nil
}

// peek skips white space, and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if b := s.text[s.at]; b != ' ' && b != '\t' && b != '\n' && b != '\r' {
			return b
		}
	}
	return 0
}

// take copies the next byte if it is one of set.
func (s *scanner) take(set string) bool {
	if s.at == len(s.text) || strings.IndexByte(set, s.text[s.at]) < 0 {
		return false
	}
	s.out = append(s.out, s.text[s.at])
	s.at++
	return true
}

func (s *scanner) unexpected(want string) error {
	c, size := utf8.DecodeRune(s.text[s.at:])
	switch {
	case size == 0:
		return &flaw{s.at, "the text is cut short: expected " + want}
	case c == utf8.RuneError && size == 1:
		return &flaw{s.at, "the text is not valid UTF-8 or UTF-16"}
	}
	return &flaw{s.at, fmt.Sprintf("expected %s, found %q%s", want, c, s.habit())}
}

// habit names what people write at this place, though JSON forbids it, if that is what is here.
func (s *scanner) habit() string {
	ahead := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(s.text[s.at:], []byte(prefix)) })
	}
	switch {
	case ahead("//", "/*", "#"):
		return " (JSON has no comments)"
	case ahead("NaN", "Infinity"):
		return " (JSON has no NaN or Infinity)"
	case ahead("```"):
		return " (remove the code fence)"
	case ahead("}", "]") && bytes.HasSuffix(bytes.TrimSpace(s.text[:s.at]), []byte(",")):
		return " (remove the comma before it)"
	}
	return ""
}

func (s *scanner) value() error {
	switch b := s.peek(); {
	case b == '{':
		return s.sequence('}', func() error {
			if err := s.name(); err != nil {
				return err
			}
			return s.value()
		})
	case b == '[':
		return s.sequence(']', s.value)
	case b == '"':
		return s.quoted()
	case startsNumber(b):
		return s.number()
	}
	for _, word := range [...]string{"true", "false", "null"} {
		if end := s.at + len(word); end <= len(s.text) && string(s.text[s.at:end]) == word {
			s.out, s.at = append(s.out, word...), end
			return nil
		}
	}
	return s.unexpected("a value")
}

// sequence reads an array or an object, from its opening bracket.
func (s *scanner) sequence(closing byte, element func() error) error {
	if s.depth++; s.depth > maxDepth {
		return &flaw{s.at, fmt.Sprintf("values are nested too deeply; the limit is %d levels", maxDepth)}
	}
	s.take("{[")
	for more := s.peek() != closing; more; {
		s.peek()
		if err := element(); err != nil {
			return err
		}
		if s.keepBytes > 0 && len(s.out) > s.keepBytes {
			s.out, s.droppedBytes = s.out[:1], s.droppedBytes+len(s.out)-1
		}
		s.peek()
		more = s.take(",")
	}
	if s.peek() != closing {
		return s.unexpected(fmt.Sprintf("',' or %q", closing))
	}
	s.take("}]")
	s.depth--
	return nil
}

// name reads a member's name and its colon, and makes a string of an integer or an object.
func (s *scanner) name() error {
	switch b := s.peek(); {
	case b == '"':
		if err := s.quoted(); err != nil {
			return err
		}
	case startsNumber(b):
		s.out = append(s.out, '"')
		if s.take("-"); !s.digits() {
			return s.unexpected("a digit")
		}
		s.out = append(s.out, '"')
	case b == '{':
		object := scanner{text: s.text, at: s.at, depth: s.depth, keepBytes: region.MaxKeyBytes}
		if err := object.value(); err != nil {
			return err
		} else if object.droppedBytes > 0 {
			return &flaw{s.at, fmt.Sprintf("a name is too long; the limit is %d bytes", region.MaxKeyBytes)}
		}
		s.at = object.at
		s.out, _ = jsontext.AppendQuote(s.out, object.out) // It is UTF-8.
	default:
		return s.unexpected("a name in double quotes")
	}
	if s.peek(); !s.take(":") {
		return s.unexpected("':'")
	}
	return nil
}

func startsNumber(b byte) bool { return b == '-' || '0' <= b && b <= '9' }

func (s *scanner) digits() (found bool) {
	for s.take("0123456789") {
		found = true
	}
	return found
}

func (s *scanner) number() error {
	s.take("-")
	ok := s.take("0") || s.digits()
	if ok && s.take(".") {
		ok = s.digits()
	}
	if ok && s.take("eE") {
		s.take("+-")
		ok = s.digits()
	}
	if !ok {
		return s.unexpected("a digit")
	}
	return nil
}

func (s *scanner) quoted() error {
	const want = `the '"' that ends a string`
	s.take(`"`)
	for {
		from := s.at
		for s.at < len(s.text) && plain(s.text[s.at]) {
			s.at++
		}
		s.out = append(s.out, s.text[from:s.at]...)
		switch {
		case s.take(`"`):
			return nil
		case s.take(`\`):
			if err := s.escape(); err != nil {
				return err
			}
		default:
			_, size := utf8.DecodeRune(s.text[s.at:])
			if size < 2 {
				return s.unexpected(want)
			}
			s.out = append(s.out, s.text[s.at:s.at+size]...)
			s.at += size
		}
	}
}

func plain(b byte) bool { return ' ' <= b && b < utf8.RuneSelf && b != '"' && b != '\\' }

func (s *scanner) escape() error {
	if s.take(`"\/bfnrt`) {
		return nil
	}
	if !s.take("u") {
		return s.unexpected(`one of "\/bfnrtu after a backslash`)
	}
	for range 4 {
		if !s.take("0123456789abcdefABCDEF") {
			return s.unexpected("a hexadecimal digit")
		}
	}
	return nil
}

// unquote returns the text of a string that the scanner has accepted. whole is false if that has
// half of a surrogate pair, which no UTF-8 can stand for.
func unquote(quoted []byte) (text string, whole bool) {
	out, err := jsontext.AppendUnquote(nil, quoted)
	return string(out), err == nil
}
