package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A record is one row to be. Its slices are good until the next record is read.
type record struct {
	line          int
	key           string
	names, values []string
}

// A recordReader returns the next record, or io.EOF.
type recordReader func() (record, error)

func (r record) bytes() (columnBytes int) {
	for i, value := range r.values {
		columnBytes += len(r.names[i]) + len(value)
	}
	return columnBytes
}

// readDelimited reads the records below a header, or with only --columns, from that line on.
func readDelimited(lines *lineReader, h header, options LoadOptions, note func(string, ...any)) (recordReader, error) {
	heading, skip := trimBlanks(h.names), h.lastLine
	if len(options.Columns) > 0 {
		if options.HeaderLine == 0 {
			if err := checkNoHeader(h, options.Columns, note); err != nil {
				return nil, err
			}
			heading, skip = options.Columns, h.line-1
		}
		h.names, h.reach = options.Columns, len(options.Columns)
	}
	names, keyAt, err := h.columnNames(options.Key, note)
	if err != nil && len(options.Columns) > 0 {
		return nil, fmt.Errorf("--columns: %w", err)
	} else if err != nil {
		return nil, &lineError{h.line, err}
	}
	if !h.isFirst {
		note("the header is on line %d; what is above it is left out", h.line)
	}
	if h.padded {
		note("line %d has a space after its separators, so one space after a separator is left out on every line", h.line)
	}
	for err == nil && lines.number < skip {
		if err = lines.next(); lines.number == h.line {
			lines.header = bytes.Clone(bytes.TrimLeft(lines.text, byteOrderMark))
		}
	}
	reader := &fieldReader{dialect: h.dialect, lines: lines}
	return func() (record, error) {
		for {
			fields, line, err := reader.next()
			if err != nil {
				return record{}, err
			}
			filled := trimBlanks(fields)
			switch {
			case slices.Equal(filled, heading) && len(heading) > 1:
				note("line %d repeats the header, and is left out, as is any other that does", line)
				continue
			case len(filled) > len(names):
				return record{}, atLine(line, "there are %d fields, for %d columns; a value that holds %q must be in double quotes", len(filled), len(names), h.separator)
			case len(fields) < h.reach && !options.Ragged:
				return record{}, atLine(line, "the record %s has only %d of %d fields; the file may be cut short, or need --ragged or --comment", excerpt(fields[0]), len(fields), h.reach)
			case keyAt >= len(fields) || !reader.meant[keyAt]:
				return record{}, atLine(line, "the key, column %s, is empty; remove the line if it holds totals, units or a remark", excerpt(options.Key))
			}
			values := fields[:min(len(fields), max(h.reach, len(filled), keyAt+1))] // A spreadsheet's empty columns at the right are not stored.
			if i := slices.IndexFunc(h.names[:len(values)], blank); i >= 0 {
				note("column %d has no name, and is stored as %s", i+1, excerpt(names[i]))
			}
			return record{line, fields[keyAt], names, values}, nil
		}
	}, err
}

// checkNoHeader looks at the first record of a file that is said to have no header.
func checkNoHeader(first header, columns []string, note func(string, ...any)) error {
	alike := 0
	for i := range min(len(columns), first.width) {
		alike += len(matches(first.names[i:i+1], columns[i]))
	}
	const doubt = "line %d looks like a header; give --header-line %[1]d as well, and --columns replaces it"
	switch {
	case slices.Equal(trimBlanks(first.names), columns) && alike > 1: // It is left out, like any repeat.
	case alike > 1:
		return fmt.Errorf(doubt, first.line)
	case alike == 1:
		note(doubt, first.line)
	}
	return nil
}

// readJSONLines reads one object a line. A string is stored as its text, and any other value as its JSON.
func readJSONLines(lines *lineReader, key string, note func(string, ...any)) recordReader {
	var (
		s             scanner
		names, values []string
		offsets       []int // of the values
		missing       error // why no member is the key
		checked       []string
		keyAt         int
	)
	add := func(f field) error {
		if len(names) == maxColumns {
			return &flaw{f.offset, fmt.Sprintf("there are too many members; the limit is %d", maxColumns)}
		}
		value, whole := textOf(f.json)
		if !whole {
			return &flaw{f.valueOffset, "a string holds half of a surrogate pair"}
		}
		names, values, offsets = append(names, f.name), append(values, value), append(offsets, f.valueOffset)
		return nil
	}
	return func() (record, error) {
		if err := lines.nextFilled(); err != nil {
			return record{}, err
		}
		line := lines.number
		s, names, values, offsets = scanner{text: lines.text, out: s.out}, names[:0], values[:0], offsets[:0]
		err := s.eachField(add)
		if err == nil {
			err = s.end()
		}
		if f, ok := errors.AsType[*flaw](err); ok {
			_, column := f.position(s.text)
			return record{}, fmt.Errorf("line %d, column %d: %w; JSON Lines has one whole object on each line", line, column, f)
		}
		if checked == nil || !slices.Equal(names, checked) { // Most lines have the members of the line before.
			if err := checkMembers(names); err != nil {
				return record{}, &lineError{line, err}
			}
			checked = slices.Clone(names)
			if keyAt, missing = keyIndex(names, key); missing == nil && names[keyAt] != key {
				note("column %s is the key, and is stored as %s", excerpt(names[keyAt]), excerpt(key))
			}
		}
		var found []byte
		if missing == nil {
			found, names[keyAt] = lines.text[offsets[keyAt]:], key
		} else if found = within(lines.text, key); found == nil {
			return record{}, &lineError{line, missing}
		}
		s = scanner{text: found, out: s.out[:0]}
		_ = s.value() // It has been read once.
		text, whole := textOf(s.out)
		if !whole || blank(text) || bytes.ContainsAny(s.out[:1], "n[{") {
			return record{}, atLine(line, "the key, member %s, is %s; it must be text or a number, which --key a.b finds within a member", excerpt(key), excerpt(strings.TrimSpace(text)))
		}
		return record{line, text, names, values}, nil
	}
}

// textOf returns a string's text, or any other value's JSON.
func textOf(json []byte) (text string, whole bool) {
	if json[0] == '"' {
		return unquote(json)
	}
	return string(json), true
}

// within returns the text from the value at a path such as a.b on, or nil unless there is just one.
func within(object []byte, path string) (found []byte) {
	count := 0
	_ = (&scanner{text: object}).eachField(func(f field) error { // What is no object has no members.
		value := object[f.valueOffset:]
		if rest, below := strings.CutPrefix(path, f.name+"."); below {
			value = within(value, rest)
		} else if f.name != path {
			return nil
		}
		if value != nil {
			found, count = value, count+1
		}
		return nil
	})
	if count > 1 {
		return nil
	}
	return found
}

func checkMembers(names []string) error {
	if len(names) == 0 {
		return errors.New("the object is empty")
	}
	sorted := slices.Sorted(slices.Values(names))
	for i, name := range sorted {
		if i > 0 && name == sorted[i-1] {
			return fmt.Errorf("member %s is given twice", excerpt(name))
		}
		if err := checkColumnName(name); err != nil {
			return err
		}
	}
	return nil
}
