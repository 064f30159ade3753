package region_test

import (
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/rootmeta/rootmeta/region"
)

func TestKeysAreShownAsHBaseShowsThemUnlessPrintable(t *testing.T) {
	for key, want := range map[string]string{
		"":                            "",
		`,"' ~`:                       `,"' ~`,
		"Zürich–東京":                   "Zürich–東京",
		"09azAZ@\x01":                 `09azAZ@\x01`,
		"\xfb\xc6\xe8\x03\xf0VNQ":     `\xFB\xC6\xE8\x03\xF0VNQ`,
		`\xAD\`:                       `\x5CxAD\x5C`,
		"@\x01\\(\xf5\xc2\x8f\\":      `@\x01\x5C(\xF5\xC2\x8F\x5C`,
		"\x1f ~\x7f":                  `\x1F ~\x7F`,
		"\t\n\r":                      `\x09\x0A\x0D`,
		"ü\x1b[2J":                    `\xC3\xBC\x1B[2J`,
		"right to left: \u202e\u0085": `right to left: \xE2\x80\xAE\xC2\x85`,
	} {
		if got := region.Escape(key); got != want {
			t.Errorf("Escape(%q) = %s, want %s", key, got, want)
		}
	}
}

func TestUnescapeTakesEitherCaseAndHBasesFormOfText(t *testing.T) {
	for _, text := range []string{`Too\xE2\x80\x93Long`, `Too\xe2\x80\x93Long`, "Too–Long"} {
		if key, err := region.Unescape(text); err != nil || key != "Too–Long" {
			t.Errorf("Unescape(%s) = %q, %v", text, key, err)
		}
	}
}

func TestBadEscapeIsRefusedWithItsPlace(t *testing.T) {
	for _, text := range []string{`a\`, `a\x`, `a\x4`, `a\xG0`, `a\n00`, `a\x+1`, `a\X41`} {
		if _, err := region.Unescape(text); !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), "byte 2") {
			t.Errorf("Unescape(%s): %v", text, err)
		}
	}
}

func TestOversizedKeyIsRefusedInOneShortLine(t *testing.T) {
	key := strings.Repeat("\n", region.MaxKeyBytes)
	if err := errors.Join(region.CheckKey("t", key), region.CheckKey(region.MetaTable, key+key)); err != nil {
		t.Error(err)
	}
	err := region.CheckKey("t", key+"k")
	if !errors.Is(err, region.ErrInvalid) || len(err.Error()) > 300 || strings.Contains(err.Error(), "\n") || !strings.Contains(err.Error(), "8192") {
		t.Errorf("got %v", err)
	}
}

func FuzzEscapedKeyIsPrintableAndComesBack(f *testing.F) {
	for _, key := range []string{"", `\x41`, "\x00\x80\xff", "é", "\xc3", "\u009b"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		text := region.Escape(key)
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) }) {
			t.Errorf("Escape(%q) = %q", key, text)
		}
		if back, err := region.Unescape(text); err != nil || back != key {
			t.Errorf("Unescape(%s) = %q, %v; want %q", text, back, err, key)
		}
		if _, err := region.Unescape(key); err != nil && strings.ContainsFunc(err.Error(), unicode.IsControl) {
			t.Errorf("the error %q is not safe in a terminal", err)
		}
	})
}
