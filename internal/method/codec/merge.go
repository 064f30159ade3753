package codec

// A Go value cannot carry the members that its type lacks, so when an entry is set they are put back from
// what was stored. Each struct that is being written takes them from the one that it was made from:
//
//   - That is the struct in its place: in the same entry, field and key of a map.
//   - An index is no such place, since elements move. An element is known by being unchanged.
//   - A struct in a new place is a copy if it is equal to one that the call has read.
//
// Where these disagree, or a struct may as well be a changed copy as a new one, the call fails. A guess could
// erase a member, or give one customer's to another.

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"sync"
)

// These bound what a call remembers. What it has had to forget counts against it, as a reason to fail.
const (
	maxKeys        = 100_000
	maxSourceBytes = 8 << 20
	maxEqual       = 8
)

// Reads is what one call has read. The zero value is ready for use.
type Reads struct {
	mu      sync.Mutex
	clock   int
	keys    map[string]visit
	sources sources
}

// A visit has the times, by the clock of [Reads], at which an entry was last read and set.
type visit struct{ read, set int }

// A source is a struct that has unknown members, and that a struct which is being written may have come from.
type source struct {
	*node
	key string
	// written is set if the call has itself written this version.
	written bool
}

type (
	content struct {
		typ   reflect.Type
		known string
	}
	sourceID struct{ key, known, rest string }
)

type sources struct {
	equal map[content][]source
	// unplaced has, by type, those whose members have not been put back by the write that is being merged.
	unplaced map[reflect.Type]map[sourceID]*node
	bytes    int
}

func (n *node) holdsMembers() bool { return n.form == record || n.form == array || n.form == custom }

// eachPartial visits the structs within n that have anything unknown.
func (n *node) eachPartial(visit func(*node)) {
	if n == nil || !n.partial {
		return
	}
	if n.holdsMembers() {
		visit(n)
	}
	for _, kid := range n.kids {
		kid.eachPartial(visit)
	}
}

func (s *sources) add(key string, tree *node, written bool) {
	tree.eachPartial(func(n *node) {
		if s.equal == nil {
			s.equal, s.unplaced = map[content][]source{}, map[reflect.Type]map[sourceID]*node{}
		}
		if s.unplaced[n.typ] == nil {
			s.unplaced[n.typ] = map[sourceID]*node{}
		}
		if s.bytes > maxSourceBytes {
			s.unplaced[n.typ][sourceID{}] = n // Nothing places this one.
			return
		}
		id, c := sourceID{key, n.known(), n.rest()}, content{n.typ, n.known()}
		if s.unplaced[n.typ][id] == nil {
			s.unplaced[n.typ][id], s.bytes = n, s.bytes+len(key)+len(id.known)+len(id.rest)
		}
		equal := slices.DeleteFunc(s.equal[c], func(o source) bool { return o.rest() == id.rest })
		s.equal[c] = append(equal[max(0, len(equal)-maxEqual):], source{n, key, written})
	})
}

// note records that an entry was read. stored is nil if the type takes in all of it.
func (r *Reads) note(key string, stored *node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keys == nil || len(r.keys) == maxKeys {
		r.keys = map[string]visit{}
	}
	r.clock++
	r.keys[key] = visit{read: r.clock, set: r.keys[key].set}
	r.sources.add(key, stored, false)
}

// merge returns data, which is to replace old at key, with the unknown members that belong in it.
func (r *Reads) merge(root *root, key string, data, old []byte) ([]byte, error) {
	stored := root.parseUnlessExact(old)
	r.mu.Lock()
	defer r.mu.Unlock()
	if stored == nil && r.sources.equal == nil {
		return data, nil
	}
	if stored == nil && json.Valid(old) {
		stored, _ = parse(old, root.shape) // It is valid.
	}
	tree, err := parse(data, root.shape)
	if err != nil {
		return nil, err
	}
	m := merger{Reads: r, key: key, read: r.keys[key].read, fresh: map[reflect.Type]string{}}
	m.own.add(key, stored, false)
	if err := m.place(tree, stored, ""); err != nil {
		return nil, err
	}
	for typ, path := range m.fresh {
		for _, from := range []*sources{&m.own, &r.sources} {
			for _, n := range from.unplaced[typ] {
				return nil, unclear(path, n, "whether this one is new, or is that one changed")
			}
		}
	}
	if stored != nil {
		if err := restoreDigits(tree, stored); err != nil {
			return nil, err
		}
	}
	r.clock++
	if m.read > 0 {
		r.keys[key] = visit{m.read, r.clock}
	}
	if m.read > 0 || m.copied {
		r.sources.add(key, tree, true)
	}
	return tree.appendTo(nil, true), nil
}

// A merger puts back the members of one write.
type merger struct {
	*Reads
	key    string
	read   int     // when the entry was read, or 0
	own    sources // those of the value that is being replaced
	copied bool
	// fresh has, for each type, the path of a struct that came from no known source.
	fresh map[reflect.Type]string
}

func unclear(path string, n *node, what string) error {
	return at(path, fmt.Errorf("a stored %v has %.64s, which this code does not know, and it cannot tell %s; "+
		"run the release that knows it, or declare it as object.Dropped", n.typ, n.example(), what))
}

// place gives n the unknown members that are its own. was is what is stored in its place, or nil.
func (m *merger) place(n, was *node, path string) error {
	if was != nil && (was.open != n.open || was.typ != n.typ) {
		was = nil
	}
	switch {
	case n.form == list:
		return m.elements(n, was, path)
	case !n.holdsMembers() || n.open == 0 && (n.form != custom || string(n.text) == "null"):
		return m.kids(n, was, path)
	}
	equal := m.sources.equal[content{n.typ, n.known()}]
	if was == nil {
		return m.copy(n, slices.Concat(equal, m.own.equal[content{n.typ, n.known()}]), path)
	}
	if m.read == 0 && len(equal) > 0 && !was.partial {
		return m.copy(n, equal, path)
	}
	if err := m.carry(n, was, path); err != nil {
		return err
	}
	if m.read == 0 { // The entry was not read, so its value may well have been made from one that was.
		for _, other := range m.sources.unplaced[n.typ] {
			if other.rest() != n.rest() {
				return unclear(path, other, "whether this one is made from that one")
			}
		}
	} else if n.known() != was.known() {
		for _, other := range slices.Concat(equal, m.own.equal[content{n.typ, n.known()}]) {
			// A loop that reads and sets one entry after another is done with the earlier ones.
			set := m.keys[other.key].set
			if done := other.written || other.key != m.key && 0 < set && set < m.read; !done && other.rest() != n.rest() {
				return unclear(path, other.node, "whether this one is a copy of that one")
			}
		}
	}
	return nil
}

// placed notes that the members of a struct of this entry have been put back.
func (m *merger) placed(was *node) {
	if was.partial && was.holdsMembers() {
		id := sourceID{m.key, was.known(), was.rest()}
		delete(m.own.unplaced[was.typ], id)
		delete(m.sources.unplaced[was.typ], id)
	}
}

// carry gives n the unknown members of was, which it was made from.
func (m *merger) carry(n, was *node, path string) error {
	m.placed(was)
	if was.unread != "" {
		if n.known() != was.known() {
			return unclear(path, was, "where that belongs in a type that encodes itself")
		}
		n.text, n.unread, n.partial = was.text, was.unread, true
		return nil
	}
	n.unknown = was.unknown
	for _, kid := range was.kids {
		// A tag omits a struct whose known fields are zero, but its unknown members need it to be there.
		if n.form == record && kid.partial && kid.holdsMembers() && n.kid(kid.name) == nil {
			if i, _ := n.find(kid.name); n.fields[i].form != pointer {
				zero, err := zeroOf(kid.shape)
				if err != nil {
					return err
				}
				zero.name, n.kids = kid.name, append(n.kids, zero)
			}
		}
	}
	return m.kids(n, was, path)
}

func (m *merger) kids(n, was *node, path string) error {
	for _, kid := range n.kids {
		if err := m.place(kid, was.kid(kid.name), path+"/"+kid.name); err != nil {
			return err
		}
	}
	if n.open != 0 {
		n.recount()
	}
	return nil
}

// copy places a struct that has nothing before it in its place. equal has the sources that look the same.
func (m *merger) copy(n *node, equal []source, path string) error {
	if len(equal) == 0 {
		m.fresh[n.typ] = path
		return m.kids(n, nil, path)
	}
	from := equal[0].node
	if slices.ContainsFunc(equal, func(o source) bool { return o.rest() != from.rest() }) {
		return unclear(path, from, "which of several equal ones this is a copy of")
	}
	if zero, err := zeroOf(n.shape); err == nil && zero.known() == n.known() {
		return unclear(path, from, "whether this zero value is a copy of that one")
	}
	m.copied = true
	m.take(n, from)
	return nil
}

// take gives n all that is unknown in from, which is equal to it in all that is known.
func (m *merger) take(n, from *node) {
	if from == nil || !from.partial {
		return
	}
	m.placed(from)
	n.unknown, n.unread, n.partial = from.unknown, from.unread, true
	if from.unread != "" {
		n.text = from.text
	}
	for _, kid := range from.kids {
		if own := n.kid(kid.name); own != nil {
			m.take(own, kid)
		} else if kid.partial { // A tag has omitted it.
			n.kids = append(n.kids, kid)
			kid.eachPartial(m.placed)
		}
	}
}

// elements pairs each element with a stored one that is equal to it, in order.
func (m *merger) elements(n, was *node, path string) error {
	stored, count := map[string][]*node{}, map[string]int{}
	if was != nil {
		for _, kid := range was.kids {
			stored[kid.known()] = append(stored[kid.known()], kid)
		}
	}
	for _, kid := range n.kids {
		count[kid.known()]++
	}
	for known, equal := range stored {
		i := slices.IndexFunc(equal, func(o *node) bool { return o.partial })
		if left := count[known]; i >= 0 && left > 0 && left != len(equal) {
			rest := equal[i].rest()
			if left > len(equal) || slices.ContainsFunc(equal, func(o *node) bool { return o.rest() != rest }) {
				return unclear(path, equal[i], "which of several equal elements is which")
			}
		}
	}
	for _, kid := range n.kids {
		if equal := stored[kid.known()]; len(equal) > 0 {
			m.take(kid, equal[0])
			stored[kid.known()] = equal[1:]
		} else if err := m.place(kid, nil, path+"/"+kid.name); err != nil {
			return err
		}
	}
	n.recount()
	return nil
}

func zeroOf(s *shape) (*node, error) {
	data, err := json.Marshal(reflect.New(s.typ).Interface())
	if err != nil {
		return nil, err
	}
	return parse(data, s)
}
