package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

func plainASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// printable returns text with \xHH for each byte that a terminal would not simply show. Unlike a
// key's form, it leaves backslashes and all other characters alone.
func printable(text string) string {
	if plainASCII(text) {
		return text
	}
	var safe []byte
	for len(text) > 0 {
		c, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(c) && (c != utf8.RuneError || size > 1) {
			safe = append(safe, text[:size]...)
		} else {
			for _, b := range []byte(text[:size]) {
				safe = fmt.Appendf(safe, `\x%02X`, b)
			}
		}
		text = text[size:]
	}
	return string(safe)
}

// A printableJSON writes, as \uXXXX, the characters that JSON allows in a string and a terminal would
// not simply show, such as the C1 controls. Each write must be of whole characters.
type printableJSON struct{ w io.Writer }

func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(printableJSON{w})
	encoder.SetEscapeHTML(false)
	return encoder
}

func (p printableJSON) Write(data []byte) (int, error) {
	if !slices.ContainsFunc(data, func(b byte) bool { return b > '~' }) {
		return p.w.Write(data)
	}
	safe := make([]byte, 0, len(data))
	for _, c := range string(data) {
		if c <= '~' || unicode.IsGraphic(c) {
			safe = utf8.AppendRune(safe, c)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	if _, err := p.w.Write(safe); err != nil {
		return 0, err
	}
	return len(data), nil
}
