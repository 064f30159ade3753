package ingest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"
)

// maxRecordBytes has room for the largest row with every byte escaped.
const maxRecordBytes = 8 << 20

var errNotText = errors.New("this is not text in the encoding that the file was read in; give its --encoding, such as windows-1252, windows-1250, shift_jis or utf-16le")

// A lineError is what is wrong with a line of a file.
type lineError struct {
	line  int
	cause error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.cause) }
func (e *lineError) Unwrap() error { return e.cause }

func atLine(line int, format string, args ...any) error {
	return &lineError{line, fmt.Errorf(format, args...)}
}

// A lineReader cuts UTF-8 text at LF, CRLF or CR.
type lineReader struct {
	scanner *bufio.Scanner
	comment string
	// converted says that the text has been through a decoder that marks bad bytes with U+FFFD.
	converted bool
	// header, once it is set, is the only line before which a byte-order mark is not part of a value.
	header []byte

	number int
	// text and end are the current line and its terminator, good until the next is read.
	text, end []byte
}

func newLineReader(in io.Reader, comment string) *lineReader {
	r := &lineReader{scanner: bufio.NewScanner(in), comment: comment}
	r.scanner.Buffer(make([]byte, 64<<10), maxRecordBytes)
	r.scanner.Split(splitAfterLine)
	return r
}

func splitAfterLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n") + 1
	switch {
	case end == 0 && atEOF && len(data) > 0:
		end = len(data)
	case end == 0, end == len(data) && data[end-1] == '\r' && !atEOF:
		return 0, nil, nil
	case end < len(data) && data[end-1] == '\r' && data[end] == '\n':
		end++
	}
	return end, data[:end], nil
}

// next reads a line, or returns io.EOF.
func (r *lineReader) next() error {
	if !r.scanner.Scan() {
		if err := r.scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			return atLine(r.number+1, "the line is too long; the limit is %d bytes (8 MiB)", maxRecordBytes)
		} else if err != nil {
			return err
		}
		return io.EOF
	}
	r.number++
	line := r.scanner.Bytes()
	r.text = bytes.TrimRight(line, "\r\n")
	r.end = line[len(r.text):]
	if !utf8.Valid(line) || r.converted && bytes.Contains(line, []byte("\uFFFD")) {
		return &lineError{r.number, errNotText}
	}
	return nil
}

// nextFilled reads on to a line that can begin a record.
func (r *lineReader) nextFilled() error {
	const dosEndOfFile = "\x1A"
	for {
		if err := r.next(); err != nil {
			return err
		}
		if bare := bytes.TrimLeft(r.text, byteOrderMark); r.header == nil || len(bare) == 0 || bytes.Equal(bare, r.header) {
			r.text = bare // Files that were joined keep their marks.
		}
		isComment := r.comment != "" && bytes.HasPrefix(r.text, []byte(r.comment))
		if len(bytes.TrimSpace(r.text)) > 0 && string(r.text) != dosEndOfFile && !isComment {
			return nil
		}
	}
}
