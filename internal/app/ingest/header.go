package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
)

const (
	maxColumns         = rows.MaxColumns
	maxColumnNameBytes = rows.MaxColumnNameBytes
	// maxTitleLines bounds the search for a header, in lines that are not blank.
	maxTitleLines = 100
)

// A header is a line that names columns, as one dialect reads it.
type header struct {
	dialect
	line  int // 0 if the names were given, and the file has none
	names []string
	// titles counts the lines above it that hold something, and widthAbove the values on the line just above.
	titles, widthAbove int
}

// findHeader returns the widest of the first lines that name the key column, under any separator.
// Whatever is above it is a title.
func findHeader(open func() *lineReader, options LoadOptions) (header, error) {
	separators, declared, err := possibleSeparators(open(), options.Separator)
	if err != nil {
		return header{}, err
	}
	search := headerSearch{options: options, after: declared}
	for _, separator := range separators {
		if err := search.try(open(), separator); err != nil {
			return header{}, err
		}
	}
	switch best := search.best; {
	case len(options.Columns) > 0:
		return header{dialect: search.widest.dialect, line: declared, names: options.Columns}, nil
	case best.names == nil && search.malformed != nil && len(search.widest.names) < 2:
		return best, search.malformed
	case best.names == nil && search.widest.names == nil && options.HeaderLine > 0:
		return best, atLine(options.HeaderLine, "there is no header here")
	case best.names == nil && search.widest.names == nil:
		return best, errors.New("the file is empty")
	case best.names == nil:
		return best, atLine(search.widest.line, "there is no column %s, only %s; give one of them as --key, or --columns if the file has no header",
			excerpt(options.Key), excerpts(search.widest.names))
	case options.HeaderLine == 0 && best.widthAbove >= max(2, len(best.names)):
		return best, atLine(best.line, "this names column %s, but the line above it looks like a record; if this is the header, give --header-line %d",
			excerpt(options.Key), best.line)
	default:
		return best, nil
	}
}

// possibleSeparators honours a first line such as "sep=;", which Excel reads, and returns its number.
func possibleSeparators(lines *lineReader, given string) (separators []string, declared int, err error) {
	if err := lines.nextFilled(); err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	separators = []string{",", "\t", ";", "|"}
	if first := strings.Trim(string(lines.text), `"`); len(first) > 4 && strings.EqualFold(first[:4], "sep=") {
		c, _ := utf8.DecodeRuneInString(first[4:])
		separators, declared = []string{string(c)}, lines.number
	}
	if given != "" {
		separators = []string{given}
	}
	return separators, declared, nil
}

type headerSearch struct {
	options LoadOptions
	after   int // the line after which to look
	// best names the key column; widest need not.
	best, widest header
	malformed    error // the first line that some separator could not read
}

// try reads the first lines under one separator. It goes on past one that is malformed, which may be a title.
func (s *headerSearch) try(lines *lineReader, separator string) error {
	fields := fieldReader{lines: lines}
	above := header{}
	for titles := 0; titles < maxTitleLines || lines.number < s.options.HeaderLine; {
		if err := lines.nextFilled(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if lines.number <= s.after || lines.number < s.options.HeaderLine {
			continue
		}
		if s.options.HeaderLine > 0 && lines.number > s.options.HeaderLine {
			return nil
		}
		h := header{line: lines.number, titles: titles, dialect: dialect{separator, isPadded(lines.text, separator), s.options.NoQuotes}}
		if above.line == h.line-1 {
			h.widthAbove = len(slices.DeleteFunc(slices.Clone(above.names), blank))
		}
		fields.dialect = h.dialect
		if err := fields.cut(); errors.Is(err, errNotText) {
			return err
		} else if err != nil && s.malformed == nil {
			s.malformed = err
		} else if err == nil {
			if h.names = trimBlanks(slices.Clone(fields.strings())); len(h.names) == 0 {
				continue
			}
			s.consider(h)
		}
		if len(s.options.Columns) > 0 { // The first record alone shows the separator.
			return nil
		}
		above = h
		titles++
	}
	return nil
}

func (s *headerSearch) consider(h header) {
	beats := func(other header) bool {
		return len(h.names) > len(other.names) || len(h.names) == len(other.names) && h.line < other.line
	}
	if beats(s.widest) {
		s.widest = h
	}
	if beats(s.best) && len(matches(h.names, s.options.Key)) > 0 {
		s.best = h
	}
}

// isPadded reports whether a space follows every separator of a line that has something after it.
func isPadded(line []byte, separator string) bool {
	line = bytes.TrimRight(line, separator+" ")
	padded := bytes.Count(line, []byte(separator+" "))
	return padded > 0 && padded == bytes.Count(line, []byte(separator)) && !bytes.HasPrefix(line, []byte(`"`)) ||
		bytes.Contains(line, []byte(separator+` "`)) && !bytes.Contains(line, []byte(separator+`"`))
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
	for i, name := range h.names {
		if name = strings.TrimSpace(name); name == "" {
			name = "column" + strconv.Itoa(i+1)
			note("column %d has no name, and is stored as %s", i+1, excerpt(name))
		}
		names = append(names, name)
	}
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
			return nil, 0, fmt.Errorf("columns %d and %d are both named %s; rename one", first+1, i+1, excerpt(name))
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
