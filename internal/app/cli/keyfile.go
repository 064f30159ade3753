package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rootmeta/rootmeta/internal/app/ingest"
	"github.com/rootmeta/rootmeta/region"
)

// maxLineBytes has room for the longest key, with every byte escaped.
const maxLineBytes = 4*region.MaxKeyBytes + 1024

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
		return nil, path, ingest.CannotRead(path, err)
	}
	return f, path, nil
}

// A keyLine is a key, and where and how it was written.
type keyLine struct {
	key, text string
	number    int
}

// noteOn says what was assumed about a file. With --json, that belongs in the command's record.
func (p *program) noteOn(name string, notes []string) {
	for i := 0; i < len(notes) && !p.out.json; i++ {
		p.note("%s: %s", name, notes[i])
	}
}

// readKeys yields the keys of table that in holds, one a line. The text may be UTF-8, or UTF-16 after a byte-order
// mark, and lines may end in any way. Blank lines are skipped. It adds to notes what its writer may not have seen.
func readKeys(in io.Reader, name, table string, notes *[]string) iter.Seq2[keyLine, error] {
	return func(yield func(keyLine, error) bool) {
		decoded, wide := decodeUTF16(in)
		lines := bufio.NewScanner(decoded)
		lines.Buffer(nil, maxLineBytes)
		lines.Split(anyLineEnd())
		number, noted := 1, map[string]bool{}
		note := func(text string) {
			if !noted[text] {
				noted[text], *notes = true, append(*notes, fmt.Sprintf("line %d: %s", number, text))
			}
		}
		for ; lines.Scan(); number++ {
			text := strings.TrimPrefix(lines.Text(), "\uFEFF") // Files that were joined keep their marks.
			switch trimmed := strings.TrimSpace(text); {
			case text == "" || text == "\x1A": // DOS's end of file.
				continue
			case trimmed == "":
				note(`a line of only white space is skipped; for a key, write a space as \x20`)
				continue
			case trimmed != text:
				note("the white space at its start or end is part of the key")
			}
			key, err := parseKeyLine(table, text, wide)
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
			yield(keyLine{}, ingest.CannotRead(name, err))
		}
	}
}

// decodeUTF16 waits for only one byte of UTF-8, since the first line may be short and its writer
// waiting for an answer. Neither byte of UTF-16's mark occurs in UTF-8.
func decodeUTF16(in io.Reader) (text io.Reader, wide bool) {
	buffered := bufio.NewReader(in)
	if first, err := buffered.Peek(1); err != nil {
		return failedReader{err}, false
	} else if first[0] < 0xFE {
		return buffered, false
	}
	return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), true
}

// A failedReader repeats an error, which a terminal reports only once.
type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

func parseKeyLine(table, text string, wide bool) (string, error) {
	if wide && strings.Contains(text, "\uFFFD") { // The decoder's stand-in for what it cannot read.
		return "", errors.New("this is not whole UTF-16 text; save it as UTF-8")
	}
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
