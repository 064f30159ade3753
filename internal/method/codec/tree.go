package codec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A node is a JSON value, taken apart as far as its shape describes it.
type node struct {
	*shape
	name string // as a member; an element's is its index
	// text is the whole of a value that is not taken apart. Otherwise open is its first bracket.
	text []byte
	open jsontext.Kind
	kids []*node
	// unknown has the members that a struct has no field for, or the elements past the end of an array.
	unknown []*node
	// unread is set if a custom type's methods pass over some of the text, and says what.
	unread string
	// partial is set if there is anything unknown or unread, at any depth.
	partial bool
	byName  map[string]*node
	content string
}

// opaque is the shape of what has no field.
var opaque = &shape{}

// parseUnlessExact returns nil for an entry that the type takes in whole, which is the usual case, and for one
// that is not JSON.
func (r *root) parseUnlessExact(data []byte) *node {
	if len(data) == 0 || r.read(data, entry) == nil || !json.Valid(data) {
		return nil
	}
	tree, _ := parse(data, r.shape) // It is valid.
	return tree
}

func parse(data []byte, s *shape) (*node, error) {
	d := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return parseNext(d, s)
}

func parseNext(d *jsontext.Decoder, s *shape) (*node, error) {
	s = s.direct()
	n, kind := &node{shape: s}, d.PeekKind()
	apart := kind == '{' && (s.form == record || s.form == mapping) || kind == '[' && (s.form == list || s.form == array)
	if !apart {
		text, err := d.ReadValue()
		n.text = bytes.Clone(text)
		if err == nil && s.form == custom && (kind == '{' || kind == '[') && !slices.Contains(whole, s.typ) {
			n.findUnread()
		}
		return n, err
	}
	n.open = kind
	err := each(d, func() error {
		name, elem := strconv.Itoa(len(n.kids)), s.elem
		if kind == '{' {
			token, err := d.ReadToken()
			if err != nil {
				return err
			}
			name = token.String()
		}
		if s.form == record {
			elem = opaque
			if i, _ := s.find(name); i >= 0 {
				elem = s.fields[i].shape
			}
		}
		kid, err := parseNext(d, elem)
		if err == nil && (s.form != record || kid.form != dropped) {
			kid.name, n.kids = name, append(n.kids, kid)
		}
		return err
	})
	n.setAsideUnknown()
	return n, err
}

// setAsideUnknown moves to unknown the kids that have no field. A name in another case stands for a field, as it
// does to encoding/json, unless the field's own name is there too.
func (n *node) setAsideUnknown() {
	switch {
	case n.form == array && len(n.kids) > n.typ.Len():
		n.kids, n.unknown = slices.Clip(n.kids[:n.typ.Len()]), n.kids[n.typ.Len():]
	case n.form == record:
		all := n.kids
		n.kids = nil
		for _, kid := range all {
			i, _ := n.find(kid.name)
			exact := func(other *node) bool { return other.name == n.fields[i].name }
			if i < 0 || !exact(kid) && slices.ContainsFunc(all, exact) {
				n.unknown = append(n.unknown, kid)
				continue
			}
			kid.name, n.kids = n.fields[i].name, append(n.kids, kid)
		}
	}
	n.recount()
}

func (n *node) recount() {
	n.partial = len(n.unknown) > 0 || slices.ContainsFunc(n.kids, func(kid *node) bool { return kid.partial })
}

// findUnread tries a custom type's methods on the text, since nothing else shows what they keep.
func (n *node) findUnread() {
	var before, after any
	exact := json.NewDecoder(bytes.NewReader(n.text))
	exact.UseNumber()
	if exact.Decode(&before) != nil || json.Unmarshal([]byte(n.known()), &after) != nil {
		return
	}
	missing := cutMissing(before, after)
	if missing == "" {
		return
	}
	// If the value differs without them, the type reads an older form of itself, and writes a newer one.
	without, _ := json.Marshal(before) // It has come from JSON.
	if (&node{shape: n.shape, text: without}).known() == n.known() {
		n.unread, n.partial = missing, true
	}
}

// cutMissing removes from before, and describes, the members that after lacks, unless a tag would omit them as empty.
func cutMissing(before, after any) string {
	var found []string
	switch before := before.(type) {
	case map[string]any:
		kept, _ := after.(map[string]any)
		for name, value := range before {
			text, _ := json.Marshal(value) // It has come from JSON.
			if inner, ok := kept[name]; ok {
				found = append(found, cutMissing(value, inner))
			} else if !slices.Contains([]string{"null", "false", "0", `""`, "[]", "{}"}, string(text)) {
				found = append(found, strconv.Quote(name)+":"+string(text))
				delete(before, name)
			}
		}
	case []any:
		kept, _ := after.([]any)
		for i := range min(len(before), len(kept)) {
			found = append(found, cutMissing(before[i], kept[i]))
		}
	}
	slices.Sort(found)
	return strings.Join(found, "")
}

// kid returns the member or the element with that name, or nil. n may be nil.
func (n *node) kid(name string) *node {
	if n == nil {
		return nil
	}
	if n.byName == nil {
		n.byName = make(map[string]*node, len(n.kids))
		for _, kid := range n.kids {
			n.byName[kid.name] = kid
		}
	}
	return n.byName[name]
}

// insert adds a member, unless it is there, or its parent is not.
func (n *node) insert(path []string, text []byte) {
	for _, name := range path[:len(path)-1] {
		n = n.kid(name)
	}
	if name := path[len(path)-1]; n != nil && n.kid(name) == nil {
		n.kids = append(n.kids, &node{shape: opaque, name: name, text: text})
	}
}

func (n *node) appendTo(out []byte, withUnknown bool) []byte {
	if n.open == 0 {
		return append(out, n.text...)
	}
	out = append(out, byte(n.open))
	kids := n.kids
	if withUnknown {
		kids = slices.Concat(kids, n.unknown)
	}
	for i, kid := range kids {
		if i > 0 {
			out = append(out, ',')
		}
		if n.open == '{' {
			out, _ = jsontext.AppendQuote(out, kid.name) // The decoder has made it UTF-8.
			out = append(out, ':')
		}
		out = kid.appendTo(out, withUnknown)
	}
	if n.open == '{' {
		return append(out, '}')
	}
	return append(out, ']')
}

// known returns the value as this code sees it: two nodes that decode to equal values return the same.
func (n *node) known() string {
	if string(n.text) == "null" {
		return "null"
	}
	if n.content == "" {
		text, value := n.appendTo(nil, false), reflect.New(n.typ)
		if json.Unmarshal(text, value.Interface()) == nil {
			if again, err := json.Marshal(value.Interface()); err == nil {
				text = again
			}
		}
		n.content = string(text)
	}
	return n.content
}

// rest describes all that this code does not see, and where it is.
func (n *node) rest() string {
	if !n.partial {
		return ""
	}
	parts := []string{n.unread}
	for _, u := range n.unknown {
		parts = append(parts, strconv.Quote(u.name)+":"+string(u.appendTo(nil, true)))
	}
	for _, kid := range n.kids {
		if kid.partial {
			parts = append(parts, strconv.Quote(kid.name)+"{"+kid.rest()+"}")
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, "")
}

// example names one member that this code does not see. It leaves out the value, which the caller may not be meant to see.
func (n *node) example() string {
	if i := slices.IndexFunc(n.kids, func(kid *node) bool { return kid.partial }); i >= 0 && len(n.unknown) == 0 {
		return n.kids[i].example()
	}
	if len(n.unknown) > 0 {
		return strconv.Quote(n.unknown[0].name)
	}
	name, _ := strconv.QuotedPrefix(n.unread)
	return cmp.Or(name, "a member")
}
