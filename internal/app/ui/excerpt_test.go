package ui

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/rootmeta/rootmeta/region"
)

func FuzzAnExcerptIsShortTextThatBeginsTheWhole(f *testing.F) {
	for _, seed := range []string{"", `"\u003c"`, "\"\u202e\"", "\x00\xff\u202e", strings.Repeat("€", 200), "a" + strings.Repeat("😀", 200), strings.Repeat("\x80", 600)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, whole string) {
		e := excerptOf(whole)
		start, err := region.Unescape(e.Text)
		switch {
		case err != nil, !utf8.ValidString(e.Text), !strings.HasPrefix(whole, start), len(start) > maxExcerptBytes:
			t.Errorf("%q does not begin %q: %v", e.Text, whole, err)
		case utf8.ValidString(whole) && !utf8.ValidString(start):
			t.Errorf("%q ends within a character", e.Text)
		case strings.ContainsFunc(valueOf(whole).Text, func(c rune) bool { return !unicode.IsPrint(c) }):
			t.Errorf("%q is not printable", valueOf(whole).Text)
		case max(e.Bytes, len(start)) != len(whole):
			t.Errorf("%d bytes are said to be %d", len(whole), e.Bytes)
		}
	})
}
