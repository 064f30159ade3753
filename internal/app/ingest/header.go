package ingest

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxTitleLines bounds the search for a header, in lines that are not blank.
const maxTitleLines = 100

// A header is one of a file's first records, as one dialect reads it.
type header struct {
	dialect
	line, lastLine int
	names          []string // kept only for the first record, and for one that names the key
	// Of its fields, width counts all, reach those up to the last that has a value, and values those that have one.
	width, reach, values int
	namesKey, isFirst    bool
	malformed            error
}

// A headerSearch holds the first records of a file, under each separator that it may have.
type headerSearch struct {
	LoadOptions
	records map[string][]header
}

// findHeader returns the first line that names the key column. It passes over one, as a title, only
// for a wider one that could not be a record below it. With --columns it returns the first record.
func findHeader(open func() *lineReader, options LoadOptions) (header, error) {
	separators, declared, err := possibleSeparators(open(), options.Separator)
	s := headerSearch{options, map[string][]header{}}
	var all []header
	for i := 0; err == nil && i < len(separators); i++ {
		s.records[separators[i]], err = s.read(open(), separators[i], max(declared+1, options.HeaderLine))
		all = append(all, s.records[separators[i]]...)
	}
	slices.SortStableFunc(all, func(a, b header) int { return cmp.Or(a.line-b.line, b.reach-a.reach) })
	switch {
	case err != nil:
		return header{}, err
	case s.HeaderLine > 0 && (len(all) == 0 || all[0].line != s.HeaderLine):
		return header{}, atLine(s.HeaderLine, "there is no header here")
	case len(all) == 0:
		return header{}, errors.New("the file is empty")
	}
	var found []header // on one line
	for _, h := range all {
		switch settled := s.HeaderLine > 0 || len(s.Columns) > 0; {
		case h.malformed != nil, settled && !h.isFirst, len(s.Columns) == 0 && !h.namesKey:
		case len(found) == 0 || h.line == found[0].line && h.width > 1:
			found = append(found, h)
		case h.reach > found[0].reach && (found[0].width == 1 || !slices.ContainsFunc(found, func(title header) bool { return s.fits(title, h.line, h.line) })):
			found = []header{h}
		}
	}
	if len(found) == 0 {
		return header{}, s.noHeader(all)
	}
	return s.choose(found)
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

// read goes on past a line that is malformed, which may be a title.
func (s headerSearch) read(lines *lineReader, separator string, from int) (records []header, _ error) {
	for fields := (fieldReader{lines: lines}); len(records) < maxTitleLines; {
		if err := lines.nextFilled(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		} else if lines.number < from {
			continue
		}
		h := header{line: lines.number, isFirst: len(records) == 0, dialect: dialect{separator, isPadded(lines.text, separator), s.NoQuotes}}
		fields.dialect = h.dialect
		if h.malformed = fields.cut(); errors.Is(h.malformed, errNotText) {
			return nil, h.malformed
		} else if h.lastLine = lines.number; h.malformed == nil {
			names := fields.strings()
			h.width, h.reach, h.values = len(names), len(trimBlanks(names)), len(slices.DeleteFunc(slices.Clone(names), blank))
			if h.namesKey = len(matches(storedNames(names), s.Key)) > 0; h.namesKey || h.isFirst {
				h.names = slices.Clone(names)
			}
		}
		if h.malformed != nil || h.values > 0 {
			records = append(records, h)
		}
	}
	return records, nil
}

// fits reports whether the lines from one to another can be records under a header.
func (s headerSearch) fits(h header, from, to int) bool {
	columns := cmp.Or(len(s.Columns), h.reach)
	return !slices.ContainsFunc(s.records[h.separator], func(r header) bool {
		return r.lastLine >= from && r.line <= to && (r.malformed != nil || r.reach > columns || r.width < columns && !s.Ragged)
	})
}

// choose takes the separator that the records bear out, and refuses a header that may itself be a record.
func (s headerSearch) choose(found []header) (header, error) {
	h := found[0]
	sound := slices.DeleteFunc(found, func(h header) bool { return !s.fits(h, h.line, math.MaxInt) })
	if len(sound) > 1 {
		return h, atLine(h.line, "the separator could be %q or %q; give --separator", sound[0].separator, sound[1].separator)
	} else if len(sound) == 1 {
		h = sound[0]
	}
	for separator, records := range s.records {
		i := slices.IndexFunc(records, func(r header) bool { return r.line == h.line })
		if i > 0 && records[i-1].lastLine == h.line-1 && records[i-1].values >= max(2, records[i].reach) && (separator == h.separator || records[i-1].width == records[i].width) {
			return h, atLine(h.line, "this names column %s, but the line above it looks like a record; if this is the header, give --header-line %d", excerpt(s.Key), h.line)
		}
	}
	if records := s.records[h.separator]; !h.isFirst && records[len(records)-1].line == h.line && len(records) < maxTitleLines {
		return h, atLine(h.line, "only this line names column %s, and no record follows it; if this is the header, give --header-line %d", excerpt(s.Key), h.line)
	}
	return h, nil
}

func (s headerSearch) noHeader(all []header) error {
	first := all[0] // The widest reading of the first line.
	if i := slices.IndexFunc(all, func(h header) bool { return h.malformed != nil }); i >= 0 && first.reach < 2 {
		return all[i].malformed
	}
	return atLine(first.line, "there is no column %s, only %s; give one of them as --key, --header-line if the header is lower, or --columns if there is none",
		excerpt(s.Key), excerpts(storedNames(first.names)))
}

// isPadded reports whether a space follows every separator of a line that has something after it.
func isPadded(line []byte, separator string) bool {
	line = bytes.TrimRight(line, separator+" ")
	padded := bytes.Count(line, []byte(separator+" "))
	return padded > 0 && padded == bytes.Count(line, []byte(separator)) && !bytes.HasPrefix(line, []byte(`"`)) ||
		bytes.Contains(line, []byte(separator+` "`)) && !bytes.Contains(line, []byte(separator+`"`))
}
