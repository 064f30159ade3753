package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rootmeta/rootmeta/region"
)

// mostLineBytes has room for the longest key, with every byte escaped.
const mostLineBytes = 4*region.MaxKeyBytes + 1024

// openInput opens a file that the user named; "-" is standard input. It returns what to call it.
func (p *program) openInput(ctx context.Context, path string) (in io.ReadCloser, name string, err error) {
	if path == "-" {
		// A read of a terminal cannot be interrupted, but one of a pipe in front of it can.
		r, w := io.Pipe()
		stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
		go func() {
			_, err := io.Copy(w, p.Stdin)
			w.CloseWithError(err)
			stop()
		}()
		return r, "standard input", nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, path, unreadable(path, err)
	}
	return f, path, nil
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return invalid("cannot read %s: %v", name, err)
}

// A keyLine is a key, and where and how it was written.
type keyLine struct {
	key, text string
	number    int
}

// readKeys yields the keys of table that in holds, one a line. The text may be UTF-8, or UTF-16
// after a byte-order mark, and lines may end in any way. Blank lines are skipped.
func readKeys(in io.Reader, name, table string) iter.Seq2[keyLine, error] {
	return func(yield func(keyLine, error) bool) {
		lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
		lines.Buffer(nil, mostLineBytes)
		lines.Split(anyLineEnd())
		number := 1
		for ; lines.Scan(); number++ {
			text := strings.TrimPrefix(lines.Text(), "\uFEFF")   // Files that were joined keep their marks.
			if strings.TrimSpace(text) == "" || text == "\x1A" { // DOS's end of file.
				continue
			}
			key, err := parseKeyLine(table, text)
			if err != nil {
				yield(keyLine{}, invalid("%s, line %d: %v", name, number, err))
				return
			}
			if !yield(keyLine{key, text, number}, nil) {
				return
			}
		}
		if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(keyLine{}, invalid("%s, line %d: the line is too long for a key; the limit is %d bytes", name, number, region.MaxKeyBytes))
		} else if err != nil {
			yield(keyLine{}, unreadable(name, err))
		}
	}
}

func parseKeyLine(table, text string) (string, error) {
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return "", errors.New(`this is not UTF-8 text; save it as UTF-8, and write \xHH for any other byte`)
	}
	return parseKey(table, text)
}

// anyLineEnd splits at LF, CRLF or CR. It never waits for input to see which of them it has.
func anyLineEnd() bufio.SplitFunc {
	afterCR := false
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		if afterCR && len(data) > 0 && data[0] == '\n' {
			advance = 1
		}
		rest := data[advance:]
		if end := bytes.IndexAny(rest, "\r\n"); end >= 0 {
			afterCR = rest[end] == '\r'
			return advance + end + 1, rest[:end], nil
		}
		if atEOF && len(rest) > 0 {
			return len(data), rest, nil
		}
		return 0, nil, nil
	}
}
