package ingest

import (
	"bytes"
	"cmp"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

// namedEncoding returns the encoding that a user named, or nil for UTF-8.
func namedEncoding(name string) (encoding.Encoding, error) {
	named, err := htmlindex.Get(name)
	if err != nil {
		named, _ = ianaindex.IANA.Encoding(name) // It has the DOS code pages, and gives nil for what it lacks.
	}
	switch named {
	case nil, encoding.Replacement:
		return nil, invalid("unknown --encoding %s; give a name such as utf-8, windows-1252, shift_jis or gbk", excerpt(name))
	case unicode.UTF8:
		return nil, nil
	}
	return named, nil
}

// decoder turns bytes into UTF-8: as their byte-order mark says, or else from the encoding that a user named, if any.
// Nothing is guessed, since the same bytes are sound text in many encodings.
func decoder(named encoding.Encoding) transform.Transformer {
	return unicode.BOMOverride(cmp.Or(named, encoding.Nop).NewDecoder())
}

// markedUTF16 reports whether [decoder] takes a file for UTF-16, and so puts U+FFFD for what it cannot read.
func markedUTF16(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\xFF\xFE")) || bytes.HasPrefix(head, []byte("\xFE\xFF"))
}
