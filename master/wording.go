package master

import (
	"slices"
	"unicode/utf8"

	"github.com/rootmeta/rootmeta/region"
)

// printable makes others' text fit for a message, which must be UTF-8, and for a terminal.
func printable(text string) string {
	const mostBytes = 1024
	if len(text) > mostBytes {
		text = text[:mostBytes] + "..."
	}
	if utf8.ValidString(text) && !slices.ContainsFunc([]rune(text), func(c rune) bool { return c < ' ' || 0x7F <= c && c < 0xA0 }) {
		return text
	}
	return region.Escape(text)
}

func groupName(group string) string {
	if group == "" {
		return "the built-in group"
	}
	return "group " + group
}
