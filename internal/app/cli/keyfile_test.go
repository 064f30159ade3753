package cli

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/rootmeta/rootmeta/region"
)

func keysOf(in io.Reader) (keys []string, err error) {
	for line, err := range readKeys(in, "f", "t", new([]string)) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, line.key)
	}
	return keys, nil
}

func TestAKeyFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	for name, text := range map[string]string{
		"plain":         "a\né\n\\x00\n",
		"no final end":  "a\né\n\\x00",
		"Windows":       "\xef\xbb\xbfa\r\né\r\n\\x00\r\n",
		"old Mac":       "a\ré\r\\x00\r",
		"blank lines":   "\n\na\n \t\né\r\n\r\n\\x00\n\n",
		"joined":        "\xef\xbb\xbfa\n\xef\xbb\xbfé\n\\x00\n",
		"UTF-16 little": "\xff\xfea\x00\r\x00\n\x00\xe9\x00\n\x00\\\x00x\x000\x000\x00",
		"UTF-16 big":    "\xfe\xff\x00a\x00\n\x00\xe9\x00\n\x00\\\x00x\x000\x000",
	} {
		for _, in := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got, err := keysOf(in); err != nil || !slices.Equal(got, []string{"a", "é", "\x00"}) {
				t.Errorf("%s: %q, %v", name, got, err)
			}
		}
	}
}

func TestABadKeyFileIsRefusedByLine(t *testing.T) {
	for text, want := range map[string]string{
		"a\r\n\r\nb\\\r\n":                   "f, line 3: bad escape",
		"a\ncaf\xe9\n":                       "f, line 2: this is not UTF-8",
		"\xff\xfea\x00\n\x00b":               "f, line 2: this is not whole UTF-16",
		"\xff\xfe\x00\xd8\n\x00":             "f, line 1: this is not whole UTF-16",
		"a\x00\n\x00":                        "f, line 1: this is not UTF-8",
		"a\n" + strings.Repeat("k", 9000):    "the limit is 8192",
		"a\n" + strings.Repeat("k", 100_000): "f, line 2: the line is too long",
	} {
		if _, err := keysOf(strings.NewReader(text)); !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: %v, want %q", text, err, want)
		}
	}
}

// A program that writes one key waits for its answer, so to read on would be to wait for ever.
func TestTheShortestLineIsYieldedWithoutAnotherRead(t *testing.T) {
	readOn := false
	more := readerFunc(func([]byte) (int, error) {
		readOn = true
		return 0, io.EOF
	})
	var got keyLine
	for got = range readKeys(io.MultiReader(strings.NewReader("a\n"), more), "f", "t", new([]string)) {
		break
	}
	if got.key != "a" || readOn {
		t.Errorf("got %q; read on: %v", got.key, readOn)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func FuzzAKeyFileGivesTheKeysThatWereWritten(f *testing.F) {
	f.Add("a|\x00\xff|é\\| b\r\n|\uFEFFc|\x1A", uint8(0))
	f.Add("\xff\xfea\x00\n\x00|😀", uint8(4))
	f.Fuzz(func(t *testing.T, text string, style uint8) {
		if _, err := keysOf(strings.NewReader(text)); err != nil && !errors.Is(err, region.ErrInvalid) {
			t.Fatal(err)
		}
		want := slices.DeleteFunc(strings.Split(text, "|"), func(key string) bool {
			return strings.Trim(key, " ") == "" || len(key) > region.MaxKeyBytes
		})
		var file []byte
		for _, key := range want {
			file = append(file, strings.ReplaceAll(region.Escape(key), "\uFFFD", `\xEF\xBF\xBD`)+[]string{"\n", "\r\n", "\r"}[style%3]...)
		}
		if style/3%2 == 1 {
			units := utf16.Encode([]rune("\uFEFF" + string(file)))
			file = nil
			for _, unit := range units {
				file = append(file, byte(unit), byte(unit>>8))
			}
		}
		if got, err := keysOf(iotest.HalfReader(strings.NewReader(string(file)))); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q gives %q, %v; want %q", file, got, err, want)
		}
	})
}
