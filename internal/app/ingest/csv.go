package ingest

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
)

// A dialect is how a file marks its fields off.
type dialect struct {
	separator string
	// padded says that a space follows each separator, and is no part of the value.
	padded bool
	// noQuotes says that a double quote is a character like any other.
	noQuotes bool
}

// A fieldReader cuts lines into fields, as RFC 4180 does. Unlike encoding/csv it bounds a record,
// takes CR as the end of a line, and leaves the line ends inside a value as they are.
type fieldReader struct {
	dialect
	lines  *lineReader
	fields []string
	text   []byte // the fields of the current record, end to end
	ends   []int
	// meant says of each field that it holds something. White space counts only in quotes.
	meant []bool
}

// next returns the next record that has any value, and the line that it begins on. The slice is
// good until the next call.
func (r *fieldReader) next() (fields []string, line int, err error) {
	for {
		if err := r.lines.nextFilled(); err != nil {
			return nil, 0, err
		}
		line = r.lines.number
		if err := r.cut(); err != nil {
			return nil, line, err
		}
		if slices.Contains(r.meant, true) {
			return r.strings(), line, nil
		}
	}
}

// strings returns the fields that cut found. One allocation serves them all.
func (r *fieldReader) strings() []string {
	text, from := string(r.text), 0
	r.fields = r.fields[:0]
	for _, end := range r.ends {
		r.fields, from = append(r.fields, text[from:end]), end
	}
	return r.fields
}

// cut reads the record that begins on the current line.
func (r *fieldReader) cut() (err error) {
	r.text, r.ends, r.meant = r.text[:0], r.ends[:0], r.meant[:0]
	separator, rest := []byte(r.separator), r.lines.text
	for more := true; more; {
		if len(r.ends) == maxColumns {
			return atLine(r.lines.number, "there are too many fields; the limit is %d", maxColumns)
		}
		if r.padded && len(r.ends) > 0 {
			rest = bytes.TrimPrefix(rest, []byte(" "))
		}
		from, quoted := len(r.text), !r.noQuotes && len(rest) > 0 && rest[0] == '"'
		if quoted {
			if rest, err = r.unquote(rest[1:]); err != nil {
				return err
			}
		}
		var value []byte
		if value, rest, more = bytes.Cut(rest, separator); !quoted {
			r.text = append(r.text, value...)
		} else if len(bytes.TrimSpace(value)) > 0 {
			return atLine(r.lines.number, `field %d goes on after its closing quote; write "" for a quote inside quotes, or give --no-quotes`, len(r.ends)+1)
		}
		r.ends, r.meant = append(r.ends, len(r.text)), append(r.meant, len(r.text) > from && (quoted || len(bytes.TrimSpace(value)) > 0))
	}
	return nil
}

// unquote adds a quoted value to the text, and returns what follows its closing quote.
func (r *fieldReader) unquote(rest []byte) ([]byte, error) {
	opened := r.lines.number
	for {
		value, after, closed := bytes.Cut(rest, []byte(`"`))
		r.text = append(r.text, value...)
		switch {
		case closed && bytes.HasPrefix(after, []byte(`"`)):
			r.text, rest = append(r.text, '"'), after[1:]
		case closed:
			return after, nil
		default:
			r.text = append(r.text, r.lines.end...)
			if len(r.text) > maxRecordBytes {
				return nil, atLine(opened, "the quote that opens field %d is not closed within a record; the limit is %d bytes (8 MiB), and the file may need --no-quotes",
					len(r.ends)+1, maxRecordBytes)
			}
			if err := r.lines.next(); errors.Is(err, io.EOF) {
				return nil, atLine(opened, "the quote that opens field %d is not closed; the file may be cut short, or need --no-quotes", len(r.ends)+1)
			} else if err != nil {
				return nil, err
			}
			rest = r.lines.text
		}
	}
}

func blank(field string) bool { return strings.TrimSpace(field) == "" }

// trimBlanks drops the empty columns that a spreadsheet leaves at the right.
func trimBlanks(fields []string) []string {
	for len(fields) > 0 && blank(fields[len(fields)-1]) {
		fields = fields[:len(fields)-1]
	}
	return fields
}
