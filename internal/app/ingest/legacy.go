package ingest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/transform"

	"github.com/rootmeta/rootmeta/region"
)

const (
	// EntryColumn is the column that holds a migrated entry.
	EntryColumn = "json"
	// WholeObject stands for the member when the entries are the members of the file's own object.
	WholeObject = "."

	maxLegacyBytes   = 1 << 30
	maxLegacyEntries = 10_000_000
)

// A legacyFile is what a JSON metadata file holds.
type legacyFile struct {
	// Entries are in order of key, and each fits in a row.
	Entries []Entry
	// Hash is the SHA-256 of the file, in hex.
	Hash string
	// Member is the member that held the entries, or empty if the file's own object did.
	Member string
	// LeftOut names the members beside it, in the file's order.
	LeftOut []string
}

// An Entry is a name and its value. The JSON is valid and compact, and spells every number and
// string as the file does.
type Entry struct {
	Key, JSON string
}

// readLegacy reads the entries of one member of a file's JSON object. With no member given, that
// is RocketMQ's table of topics, groups or offsets if there is one, and otherwise the object itself.
func readLegacy(path, member string) (*legacyFile, error) {
	name := region.Escape(path)
	backup := ""
	if info, err := os.Stat(path + ".bak"); err == nil && info.Mode().IsRegular() {
		backup = "; " + name + ".bak lies beside it, and may be an older, whole copy"
	}
	data, err := readBounded(path)
	if err != nil {
		return nil, invalid("%v%s", CannotRead(name, err), backup)
	}
	legacy, err := parseLegacy(data, member)
	if _, damaged := errors.AsType[damage](err); damaged {
		return nil, invalid("%s: %v%s", name, err, backup)
	} else if err != nil {
		return nil, invalid("%s: %v", name, err)
	}
	return legacy, nil
}

// readBounded learns a file's size before it spends memory on it.
func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		if file, err = spool(io.LimitReader(file, maxLegacyBytes+1)); err != nil {
			return nil, fmt.Errorf("copying it to a temporary file: %s", err.Error())
		}
		defer file.Close()
		info, err = file.Stat()
	}
	if err != nil {
		return nil, err
	}
	if info.Size() > maxLegacyBytes {
		return nil, fmt.Errorf("it is too large; the limit is %d bytes (1 GiB)", maxLegacyBytes)
	}
	data := make([]byte, info.Size())
	_, err = file.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = errChanged
	}
	return data, err
}

// damage is an error in the file, rather than in the choice of member.
type damage string

func (d damage) Error() string { return string(d) }

func parseLegacy(data []byte, member string) (*legacyFile, error) {
	if advice := foreignFormat(data); advice != "" {
		return nil, errors.New("not JSON text: " + advice)
	}
	text, _, err := transform.Bytes(decoder(nil), data)
	if err != nil {
		return nil, err
	}
	if markedUTF16(data) { // What the decoder could not read becomes a byte that the scanner refuses, by its place.
		text = bytes.ReplaceAll(text, []byte("\uFFFD"), []byte{0xFF})
	} else if bytes.Count(text[:min(len(text), 2)], []byte{0}) == 1 {
		return nil, damage("line 1, column 1: the text is not valid UTF-8, and has no byte-order mark; save it as UTF-8")
	}
	text = bytes.TrimLeft(text, byteOrderMark)
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, damage("line 1, column 1: the file is empty")
	}
	legacy, err := parseEntries(text, member)
	if f, ok := errors.AsType[*flaw](err); ok {
		line, column := f.position(text)
		return nil, damage(fmt.Sprintf("line %d, column %d: %s", line, column, f.cause))
	} else if err != nil {
		return nil, err
	}
	hash := sha256.Sum256(data)
	legacy.Hash = hex.EncodeToString(hash[:])
	return legacy, nil
}

func parseEntries(text []byte, member string) (*legacyFile, error) {
	s := &scanner{text: text, keepBytes: region.MaxRowBytes}
	members, err := readMembers(s)
	if err != nil {
		return nil, err
	}
	if err := s.end(); err != nil {
		return nil, err
	}
	legacy := &legacyFile{}
	holder, err := chooseMember(text, members, member)
	if err != nil {
		return nil, err
	}
	if holder != nil {
		legacy.Member = holder.Key
		slices.SortFunc(members, func(a, b located) int { return cmp.Compare(a.offset, b.offset) })
		for _, m := range members {
			if m.Key != holder.Key {
				legacy.LeftOut = append(legacy.LeftOut, m.Key)
			}
		}
		s.at = holder.valueOffset
		if members, err = readMembers(s); err != nil {
			return nil, err
		}
	}
	legacy.Entries = make([]Entry, len(members))
	for i, m := range members {
		if err := checkRow(m.Key, len(EntryColumn)+m.jsonBytes); err != nil {
			return nil, &flaw{m.offset, err.Error()}
		}
		legacy.Entries[i] = m.Entry
	}
	return legacy, nil
}

// A located is an entry, and where its name and its value begin in the text. Its JSON is whole
// only if it could fit in a row, so the member that holds all the entries is not copied.
type located struct {
	Entry
	offset, valueOffset, jsonBytes int
}

func (m located) isObject() bool { return m.JSON[0] == '{' }

// readMembers reads an object, and returns its members in order of name.
func readMembers(s *scanner) ([]located, error) {
	if err := checkMemberCount(*s); err != nil {
		return nil, err
	}
	var members []located
	err := s.eachField(func(f field) error {
		members = append(members, located{Entry{f.name, string(f.json)}, f.offset, f.valueOffset, f.jsonBytes})
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(members, func(a, b located) int {
		return cmp.Or(strings.Compare(a.Key, b.Key), cmp.Compare(a.offset, b.offset))
	})
	for i := 1; i < len(members); i++ {
		if first, again := members[i-1], members[i]; first.Key == again.Key {
			line, _ := (&flaw{offset: first.offset}).position(s.text)
			return nil, &flaw{again.offset, fmt.Sprintf("the name %s is already used on line %d", excerpt(again.Key), line)}
		}
	}
	return members, nil
}

// checkMemberCount refuses too many before any is kept. Few texts have the commas to need the extra pass.
func checkMemberCount(s scanner) error {
	if bytes.Count(s.text[s.at:], []byte(",")) < maxLegacyEntries {
		return nil
	}
	count := 0
	return s.eachField(func(f field) error {
		if count++; count > maxLegacyEntries {
			return &flaw{f.offset, fmt.Sprintf("there are too many entries; the limit is %d", maxLegacyEntries)}
		}
		return nil
	})
}

// chooseMember returns the member that holds the entries, or nil if members are the entries. A
// table is migrated only once, so where the file can be read in two ways it asks.
func chooseMember(text []byte, members []located, asked string) (*located, error) {
	find := func(name string) *located {
		if i := slices.IndexFunc(members, func(m located) bool { return m.Key == name }); i >= 0 {
			return new(members[i])
		}
		return nil
	}
	if asked == WholeObject {
		return nil, nil
	}
	var objects, tables []string
	filled := false // Some object has entries.
	for _, m := range members {
		if m.isObject() && m.Key != "dataVersion" {
			objects, filled = append(objects, m.Key), filled || m.JSON != "{}"
		}
		if m.Key == "topicConfigTable" || m.Key == "subscriptionGroupTable" || m.Key == "offsetTable" {
			tables = append(tables, m.Key)
		}
	}
	choices := fmt.Sprintf("--entries %s takes the file's own members", WholeObject)
	if len(objects) > 0 {
		choices = fmt.Sprintf("--entries can be %s, or %q for the file's own members", excerpts(objects), WholeObject)
	}
	switch {
	case asked != "":
	case len(tables) == 1 && (find(tables[0]).JSON != "{}" || !filled):
		asked = tables[0]
	case len(tables) > 0, find("dataVersion") != nil, len(objects) == 1 && wraps(text, members, *find(objects[0])):
		return nil, errors.New("it is not clear where the entries are: " + choices)
	default:
		return nil, nil
	}
	holder := find(asked)
	if holder == nil {
		return nil, fmt.Errorf("there is no member %s: %s", excerpt(asked), choices)
	}
	if !holder.isObject() {
		return nil, &flaw{holder.valueOffset, fmt.Sprintf("member %s is not an object of named entries", excerpt(asked))}
	}
	return holder, nil
}

// wraps reports whether the only object among members looks like a table of entries in an
// envelope, rather than like an entry: it holds nothing but objects.
func wraps(text []byte, members []located, object located) bool {
	onlyObjects := (&scanner{text: text, at: object.valueOffset, keepBytes: region.MaxRowBytes}).eachField(func(f field) error {
		if f.json[0] != '{' {
			return errors.ErrUnsupported
		}
		return nil
	}) == nil
	return onlyObjects && (len(members) == 1 || object.JSON != "{}")
}
