package ingest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/rootmeta/rootmeta/region"
)

// progressRecords is how many records are read between two reports, and two looks at the context.
const progressRecords = 8192

// LoadOptions say how to read a file. Only Key is needed; the rest is worked out where it is left zero.
type LoadOptions struct {
	// Key names the column that holds each row's key.
	Key string
	// Separator is one character, and makes the file delimited text whatever it looks like.
	Separator string
	Encoding  string
	// HeaderLine counts from 1. Columns replaces the names on that line, or with no HeaderLine says that there is no header.
	HeaderLine int
	Columns    []string
	// Comment begins each line that is to be left out.
	Comment string
	// NoQuotes makes a double quote a character like any other.
	NoQuotes bool
	// Ragged lets a record end before its last columns.
	Ragged bool
	// LastWins lets a key come again. Its records are then written in order.
	LastWins bool
	// Progress, if not nil, is told the rows done so far. The total is 0 while the file is checked.
	Progress func(done, total uint64)
}

func (o LoadOptions) check() error {
	switch {
	case blank(o.Key):
		return invalid("load needs --key COLUMN, the column that holds each row's key")
	case o.Separator != "" && (utf8.RuneCountInString(o.Separator) != 1 || strings.ContainsAny(o.Separator, "\"\r\n\uFFFD")):
		return invalid("--separator is %s; give one character, or the word tab", excerpt(o.Separator))
	case o.HeaderLine < 0:
		return invalid("--header-line is %d; lines count from 1", o.HeaderLine)
	}
	return nil
}

// A Source is a file of CSV, TSV or JSON Lines in which every record is known to make a row.
type Source struct {
	// Rows counts the records.
	Rows uint64
	// Notes say what was assumed, or left out, to read the file.
	Notes []string

	name    string
	options LoadOptions
	file    *os.File
	opened  os.FileInfo
	spooled bool // The file is a copy, and the Source's to close.

	encoding  encoding.Encoding // nil unless the user named one other than UTF-8
	converted bool              // The file is not UTF-8.
	jsonLines bool
	noted     []string // the formats of the notes, each of which is used once
	// lowest and highest have only a key and a line.
	lowest, highest record
}

// CheckSource reads in to its end, in bounded memory. Unless in is a regular file, which must then
// stay open, it is copied to a temporary one. Messages call it name.
func CheckSource(ctx context.Context, in io.Reader, name string, options LoadOptions) (*Source, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	s := &Source{name: region.Escape(name), options: options}
	if s.options.Progress == nil {
		s.options.Progress = func(_, _ uint64) {}
	}
	err := s.open(in)
	if err == nil {
		err = s.sniff(strings.ToLower(filepath.Ext(name)))
	}
	if err == nil {
		err = s.refusal(s.check(ctx))
	}
	if err != nil {
		s.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return s, nil
}

// Close frees the temporary copy, if there is one.
func (s *Source) Close() {
	if s.spooled {
		_ = s.file.Close() // Nothing in it is wanted.
	}
}

func (s *Source) open(in io.Reader) (err error) {
	if file, ok := in.(*os.File); ok {
		if s.opened, err = file.Stat(); err != nil {
			return CannotRead(s.name, err)
		} else if s.file = file; s.opened.Mode().IsRegular() {
			return nil
		} else if s.opened.IsDir() {
			return invalid("cannot read %s: it is a directory", s.name)
		}
	}
	if s.file, err = spool(&untilLongLine{in: in}); err == nil {
		s.spooled = true
		s.opened, err = s.file.Stat()
	}
	if err != nil {
		return fmt.Errorf("cannot copy %s to a temporary file: %w", s.name, err)
	}
	return nil
}

func (s *Source) raw() io.Reader { return io.NewSectionReader(s.file, 0, s.opened.Size()) }

func (s *Source) lines() *lineReader {
	lines := newLineReader(transform.NewReader(s.raw(), decoder(s.encoding)), s.options.Comment)
	lines.converted = s.converted
	return lines
}

// sniff settles the format by the first bytes.
func (s *Source) sniff(extension string) error {
	const headBytes = 64 << 10
	head, err := io.ReadAll(io.LimitReader(s.raw(), headBytes))
	if err != nil {
		return CannotRead(s.name, err)
	}
	if advice := foreignFormat(head); advice != "" {
		return invalid("%s is not CSV, TSV or JSON Lines in a known encoding: %s", s.name, advice)
	}
	if s.options.Encoding != "" {
		if s.encoding, err = namedEncoding(s.options.Encoding); err != nil {
			return err
		}
	}
	s.converted = s.encoding != nil || markedUTF16(head)
	lines := s.lines()
	_ = lines.nextFilled()                                               // The check meets any error again.
	if s.options.Encoding == "" && bytes.IndexByte(lines.text, 0) >= 0 { // UTF-16 with no mark can be valid UTF-8.
		return s.refusal(&lineError{lines.number, errNotText})
	}
	first := bytes.Join(bytes.Fields(lines.text[:min(len(lines.text), 64)]), nil)
	switch {
	case s.options.Separator != "" || s.options.HeaderLine > 0 || len(s.options.Columns) > 0:
	case string(first) == "[" || bytes.HasPrefix(first, []byte("[{")):
		return invalid("%s is a JSON array, not JSON Lines; put one object on each line, as `jq -c '.[]'` does", s.name)
	default:
		s.jsonLines = string(first) == "{" || bytes.HasPrefix(first, []byte(`{"`)) || slices.Contains([]string{".jsonl", ".ndjson", ".json"}, extension)
	}
	return nil
}

// refusal puts the file's name to an error in its contents, and leaves a failure of the machine as it is.
func (s *Source) refusal(err error) error {
	if _, failed := errors.AsType[*os.PathError](err); failed || err == nil {
		return err
	}
	return invalid("%s: %v", s.name, err)
}

func (s *Source) note(format string, args ...any) {
	if !slices.Contains(s.noted, format) {
		s.noted, s.Notes = append(s.noted, format), append(s.Notes, fmt.Sprintf(format, args...))
	}
}

// each calls visit with every record, from the start of the file.
func (s *Source) each(ctx context.Context, visit func(record) error) error {
	next := readJSONLines(s.lines(), s.options.Key, s.note)
	if !s.jsonLines {
		h, err := findHeader(s.lines, s.options)
		if err != nil {
			return err
		}
		if next, err = readDelimited(s.lines(), h, s.options, s.note); err != nil {
			return err
		}
	}
	for n := 0; ; n++ {
		if n%progressRecords == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		r, err := next()
		switch {
		case errors.Is(err, io.EOF) && n == 0 && (s.jsonLines || len(s.options.Columns) > 0 && s.options.HeaderLine == 0):
			return errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		if err := checkRow(r.key, r.bytes()); err != nil {
			return &lineError{r.line, err}
		}
		if err := visit(r); err != nil {
			return err
		}
	}
}

func (s *Source) check(ctx context.Context) error {
	repeats := newRepeatFinder(repeatRunBytes)
	defer repeats.close()
	var last record
	err := s.each(ctx, func(r record) error {
		last = record{line: r.line, key: r.key}
		if s.Rows == 0 || r.key < s.lowest.key {
			s.lowest = last
		}
		if s.Rows == 0 || r.key > s.highest.key {
			s.highest = last
		}
		if strings.TrimSpace(r.key) != r.key {
			s.note("line %d: the white space around key %s is part of it", r.line, excerpt(r.key))
		}
		if s.Rows++; s.Rows%progressRecords == 0 {
			s.options.Progress(s.Rows, 0)
		}
		if s.options.LastWins {
			return nil
		}
		return repeats.note(r.key, r.line)
	})
	if err != nil {
		return err
	}
	if slices.Contains([]string{"total", "totals", "grandtotal", "sum"}, strings.TrimSuffix(looseName(last.key), ":")) {
		s.note("line %d has the key %s, and is a row like any other", last.line, excerpt(last.key))
	}
	first, again, err := repeats.earliest()
	if err != nil || again == 0 {
		return err
	}
	return cmp.Or(s.each(ctx, func(r record) error {
		if r.line < again {
			return nil
		}
		return atLine(again, "key %s is already on line %d; choose another --key, or give --last-wins", excerpt(r.key), first)
	}), errChanged)
}

var errChanged = errors.New("the file changed while it was read")

func (s *Source) unchanged() error {
	now, err := s.file.Stat()
	if err == nil && (now.Size() != s.opened.Size() || !now.ModTime().Equal(s.opened.ModTime())) {
		return errChanged
	}
	return err
}
