package ingest

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	utf "golang.org/x/text/encoding/unicode"
)

// namedEncoding returns the encoding that a user named, or nil for UTF-8.
func namedEncoding(name string) (encoding.Encoding, error) {
	named, err := htmlindex.Get(name)
	if err != nil {
		named, _ = ianaindex.IANA.Encoding(name) // It has the DOS code pages, and gives nil for what it lacks.
	}
	switch named {
	case nil, encoding.Replacement:
		return nil, invalid("unknown --encoding %s; give a name such as utf-8, windows-1252, shift_jis or gbk", excerpt(name))
	case utf.UTF8:
		return nil, nil
	}
	return named, nil
}

// looksWestern reports whether text that is not UTF-8 is likely to be Windows-1252, in which Excel
// saves CSV in the Americas and western Europe. Its accents stand alone or in pairs, where other
// scripts fill whole words; and any UTF-8 in it means a damaged or a mixed file.
func looksWestern(text io.Reader) (bool, error) {
	const (
		longestRun = 3
		unlikely   = "\x81\x82\x83\x88\x8D\x8F\x90\x98\x9D" // undefined, or far more often Shift JIS or DOS
		// These are what the accents of DOS and of the old Mac turn into.
		neverInWords = "†‡‰„¡¢£¤¥§"
	)
	in := bufio.NewReader(text)
	if head, _ := in.Peek(len(byteOrderMark)); bytes.Equal(head, []byte(byteOrderMark)) {
		return false, nil
	}
	var before [2]rune // the two characters before this one
	for run := 0; ; {
		c, size, err := in.ReadRune()
		switch {
		case errors.Is(err, io.EOF):
			return true, nil
		case err != nil, size > 1, c == 0:
			return false, err
		case c != utf8.RuneError:
			run = 0
		default:
			_ = in.UnreadRune() // The rune has just been read, so neither call can fail.
			b, _ := in.ReadByte()
			if run++; run > longestRun || strings.IndexByte(unlikely, b) >= 0 {
				return false, nil
			}
			c = charmap.Windows1252.DecodeByte(b)
		}
		if strings.ContainsRune(neverInWords, before[1]) && unicode.IsLetter(before[0]) && unicode.IsLetter(c) {
			return false, nil
		}
		before = [2]rune{before[1], c}
	}
}
