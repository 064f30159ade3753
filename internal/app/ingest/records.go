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

func (r record) columns() map[string]string {
	columns := make(map[string]string, len(r.values))
	for i, value := range r.values {
		columns[r.names[i]] = value
	}
	return columns
}

// readDelimited reads the records below a header.
func readDelimited(lines *lineReader, h header, options LoadOptions, note func(string, ...any)) (recordReader, error) {
	names, keyAt, err := h.columnNames(options.Key, note)
	if err != nil && len(options.Columns) > 0 {
		return nil, fmt.Errorf("--columns: %w", err)
	} else if err != nil {
		return nil, &lineError{h.line, err}
	}
	if h.titles > 0 {
		note("the header is on line %d; what is above it is left out", h.line)
	}
	reader := &fieldReader{dialect: h.dialect, lines: lines}
	hasHeader := len(options.Columns) == 0
	skip := h.line
	if hasHeader {
		skip-- // The header itself may span lines.
	}
	for err == nil && lines.number < skip {
		err = lines.next()
	}
	if err == nil && hasHeader {
		_, _, err = reader.next()
	}
	return func() (record, error) {
		for {
			fields, line, err := reader.next()
			if err != nil {
				return record{}, err
			}
			filled := trimBlanks(fields)
			switch {
			case slices.Equal(filled, h.names) && len(names) > 1:
				note("line %d repeats the header, and is left out, as is any other that does", line)
				continue
			case len(filled) > len(names):
				return record{}, atLine(line, "there are %d fields, for %d columns; a value that holds %q must be in double quotes", len(filled), len(names), h.separator)
			case len(fields) < len(names) && !options.Ragged:
				return record{}, atLine(line, "the record %s has only %d of %d fields; the file may be cut short, or need --ragged or --comment", excerpt(fields[0]), len(fields), len(names))
			case keyAt >= len(fields) || blank(fields[keyAt]):
				return record{}, atLine(line, "the key, column %s, is empty; remove the line if it holds totals, units or a remark", excerpt(options.Key))
			}
			return record{line, fields[keyAt], names, fields[:min(len(fields), len(names))]}, nil
		}
	}, err
}

// readJSONLines reads one object a line. A string is stored as its text, and any other value as its JSON.
func readJSONLines(lines *lineReader, key string, note func(string, ...any)) recordReader {
	var (
		s             scanner
		names, values []string
		composite     []bool // whether each value is null, an array or an object, and so no key
		checked       []string
		keyAt         int
	)
	add := func(f field) error {
		if len(names) == maxColumns {
			return &flaw{f.offset, fmt.Sprintf("there are too many members; the limit is %d", maxColumns)}
		}
		var value string
		whole := true
		if f.json[0] == '"' {
			value, whole = unquote(f.json)
		} else {
			value = string(f.json)
		}
		if !whole {
			return &flaw{f.valueOffset, "a string holds half of a surrogate pair"}
		}
		names, values, composite = append(names, f.name), append(values, value), append(composite, bytes.ContainsAny(f.json[:1], "n[{"))
		return nil
	}
	return func() (record, error) {
		if err := lines.nextFilled(); err != nil {
			return record{}, err
		}
		line := lines.number
		s, names, values, composite = scanner{text: lines.text, out: s.out}, names[:0], values[:0], composite[:0]
		err := s.eachField(add)
		if err == nil {
			err = s.end()
		}
		if f, ok := errors.AsType[*flaw](err); ok {
			_, column := f.position(s.text)
			return record{}, fmt.Errorf("line %d, column %d: %w; JSON Lines has one whole object on each line", line, column, f)
		}
		if checked == nil || !slices.Equal(names, checked) { // Most lines have the members of the line before.
			if keyAt, err = checkMembers(names, key); err != nil {
				return record{}, &lineError{line, err}
			}
			if checked = slices.Clone(names); names[keyAt] != key {
				note("column %s is the key, and is stored as %s", excerpt(names[keyAt]), excerpt(key))
			}
		}
		if composite[keyAt] || blank(values[keyAt]) {
			return record{}, atLine(line, "the key, member %s, is %s; it must be text or a number", excerpt(key), excerpt(strings.TrimSpace(values[keyAt])))
		}
		names[keyAt] = key
		return record{line, values[keyAt], names, values}, nil
	}
}

func checkMembers(names []string, key string) (keyAt int, err error) {
	if len(names) == 0 {
		return 0, errors.New("the object is empty")
	}
	sorted := slices.Sorted(slices.Values(names))
	for i, name := range sorted {
		if i > 0 && name == sorted[i-1] {
			return 0, fmt.Errorf("member %s is given twice", excerpt(name))
		}
		if err := checkColumnName(name); err != nil {
			return 0, err
		}
	}
	return keyIndex(names, key)
}
