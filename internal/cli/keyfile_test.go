package cli

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rootmeta/rootmeta/region"
)

func keysOf(in io.Reader) (keys []string, err error) {
	for line, err := range readKeys(in, "f", "t") {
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
		"a\x00\n\x00":                        "f, line 1: this is not UTF-8",
		"a\n" + strings.Repeat("k", 9000):    "the limit is 8192",
		"a\n" + strings.Repeat("k", 100_000): "f, line 2: the line is too long",
	} {
		if _, err := keysOf(strings.NewReader(text)); !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: %v, want %q", text, err, want)
		}
	}
}
