package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/rivo/uniseg"
)

const (
	// A table is aligned a page at a time, so that one of any length takes little memory.
	pageRows  = 1000
	pageBytes = 1 << 20
	// maxColumnWidth keeps one long key from pushing every other row off the screen.
	maxColumnWidth = 100
)

var errOutput = errors.New("cannot write the output")

// An output prints records: as JSON, one a line, or as the rows of a table. It keeps its first failure, which
// flush returns, so only a command that could go on for long has to look at err.
type output struct {
	json        bool
	beforeWrite func() // may be nil

	w       *bufio.Writer
	encoder *json.Encoder
	err     error
	headers []string // until the first row; a table with none prints nothing
	widths  []int
	page    [][]string
	bytes   int // in page
}

func newOutput(w io.Writer) *output {
	o := &output{}
	o.w = bufio.NewWriterSize(sink{o, w}, 64<<10)
	o.encoder = newEncoder(o.w)
	return o
}

// A sink is where an output's buffer goes.
type sink struct {
	o *output
	w io.Writer
}

func (s sink) Write(data []byte) (int, error) {
	if s.o.beforeWrite != nil {
		s.o.beforeWrite()
	}
	n, err := s.w.Write(data)
	if err != nil {
		return n, fmt.Errorf("%w: %w", errOutput, err)
	}
	return n, nil
}

// table names the columns of the rows that follow.
func (o *output) table(headers ...string) { o.headers = headers }

// row prints a record, which is any struct with JSON tags, or else its cells.
func (o *output) row(record any, cells ...string) {
	o.encode(record)
	o.cells(cells...)
}

// encode prints what only JSON has.
func (o *output) encode(record any) {
	if o.json && o.err == nil {
		o.err = o.encoder.Encode(record)
	}
}

// printEach prints the items of a listing, until that or the output fails.
func printEach[T any](o *output, items iter.Seq2[T, error], visit func(T)) error {
	for item, err := range items {
		if err != nil {
			return err
		}
		visit(item)
		if o.err != nil {
			break
		}
	}
	return o.err
}

// cells adds a row that only the table has.
func (o *output) cells(cells ...string) {
	if o.json {
		return
	}
	if o.headers != nil {
		o.hold(o.headers)
		o.headers = nil
	}
	o.hold(cells)
	o.writeFullPage()
}

// outcome is the record of a command that changes one thing: {"table": "orders", "changed": true}.
// It is a map, of a text and a truth value, because the first field is named for the thing.
func outcome(field, name string, changed bool) map[string]any {
	return map[string]any{field: name, "changed": changed}
}

// A field is a line of a record that is shown down the page.
type field struct{ name, value string }

// fields prints a record, or else those of its fields that have a value.
func (o *output) fields(record any, fields ...field) error {
	o.encode(record)
	for _, f := range fields {
		if f.value != "" && !o.json {
			o.hold([]string{f.name + ":", f.value})
		}
	}
	o.writePage()
	return o.err
}

// say prints a record, or else a sentence.
func (o *output) say(record any, format string, args ...any) error {
	o.encode(record)
	o.sentence(format, args...)
	return o.err
}

// conclude ends a command: it returns err if there is one, and otherwise says what was done.
func (o *output) conclude(record any, err error, format string, args ...any) error {
	if err != nil {
		return err
	}
	return o.say(record, format, args...)
}

// sentence prints a line that only people get.
func (o *output) sentence(format string, args ...any) {
	if o.json {
		return
	}
	// It keeps its place among the rows of a table, and has no say in their widths.
	line := printable(fmt.Sprintf(format, args...))
	o.page, o.bytes = append(o.page, []string{line}), o.bytes+len(line)
	o.writeFullPage()
}

// flush sends on all that has been printed.
func (o *output) flush() error {
	o.writePage()
	return cmp.Or(o.w.Flush(), o.err)
}

func (o *output) hold(cells []string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if i == len(o.widths) {
			o.widths = append(o.widths, 0)
		}
		row[i] = printable(cell)
		o.bytes += len(row[i])
		if w := width(row[i]); w <= maxColumnWidth {
			o.widths[i] = max(o.widths[i], w)
		}
	}
	o.page = append(o.page, row)
}

func (o *output) writeFullPage() {
	if len(o.page) >= pageRows || o.bytes >= pageBytes {
		o.writePage()
	}
}

func (o *output) writePage() {
	var line []byte
	page := o.page
	o.page, o.bytes = o.page[:0], 0
	for _, row := range page {
		line = line[:0]
		gap := 0
		for i, cell := range row {
			if cell != "" {
				line, gap = append(append(line, strings.Repeat(" ", gap)...), cell...), 0
			}
			if i+1 < len(row) {
				gap += max(0, o.widths[i]-width(cell)) + 2
			}
		}
		_, o.err = o.w.Write(append(line, '\n')) // Once it has failed, it gives the same error every time.
	}
}

// width returns how many columns of a terminal some printable text takes.
func width(text string) int {
	if plainASCII(text) {
		return len(text)
	}
	return uniseg.StringWidth(text)
}
