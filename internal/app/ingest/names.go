package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/rootmeta/rootmeta/region"
)

const (
	maxColumns         = region.MaxColumns
	maxColumnNameBytes = region.MaxColumnNameBytes
)

// storedNames trims names, and calls a column that has none by its place.
func storedNames(names []string) (stored []string) {
	for i, name := range names {
		stored = append(stored, cmp.Or(strings.TrimSpace(name), "column"+strconv.Itoa(i+1)))
	}
	return stored
}

// matches returns the indexes of the names that are exactly key, or else of those that a person
// would take for it.
func matches(names []string, key string) (indexes []int) {
	if i := slices.Index(names, key); i >= 0 {
		return []int{i}
	}
	key = looseName(key)
	for i, name := range names {
		if len(name) <= maxColumnNameBytes && key != "" && looseName(name) == key {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// looseName forgets letter case, the way in which accents are stored, and what parts words.
func looseName(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsSpace(c) || unicode.In(c, unicode.Pd, unicode.Pc, unicode.Cf) {
			return -1
		}
		return c
	}, cases.Fold().String(norm.NFKC.String(name)))
}

// keyIndex returns the one name that stands for key.
func keyIndex(names []string, key string) (int, error) {
	switch found := matches(names, key); len(found) {
	case 0:
		return 0, fmt.Errorf("there is no column %s, only %s", excerpt(key), excerpts(names))
	case 1:
		return found[0], nil
	default:
		return 0, fmt.Errorf("--key %s could be %s or %s; spell it as one of them is", excerpt(key), excerpt(names[found[0]]), excerpt(names[found[1]]))
	}
}

// columnNames returns the names as they are stored, and which is the key. That one is spelled as
// the user did, so that every export of a table gives the same rows.
func (h header) columnNames(key string, note func(string, ...any)) (names []string, keyAt int, err error) {
	names = storedNames(h.names)
	if keyAt, err = keyIndex(names, key); err != nil {
		return nil, 0, err
	}
	if names[keyAt] != key {
		note("column %s is the key, and is stored as %s", excerpt(names[keyAt]), excerpt(key))
		names[keyAt] = key
	}
	seen := make(map[string]int, len(names))
	for i, name := range names {
		if first, again := seen[name]; again {
			return nil, 0, fmt.Errorf("columns %d and %d are both named %s; rename one, or give --columns with --header-line", first+1, i+1, excerpt(name))
		}
		if err := checkColumnName(name); err != nil {
			return nil, 0, err
		}
		seen[name] = i
	}
	return names, keyAt, nil
}

func checkColumnName(name string) error {
	switch {
	case name == "" || !utf8.ValidString(name):
		return errors.New("a column's name is empty, or is not UTF-8")
	case len(name) > maxColumnNameBytes:
		return fmt.Errorf("the name of column %s is %d bytes long; the limit is %d", excerpt(name), len(name), maxColumnNameBytes)
	}
	return nil
}
