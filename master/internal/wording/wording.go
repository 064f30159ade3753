// Package wording puts names and others' text into the master's messages.
package wording

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rootmeta/rootmeta/region"
)

// Printable makes others' text fit for a message, which must be UTF-8, and for a terminal.
func Printable(text string) string {
	const maxBytes = 1024
	if len(text) > maxBytes {
		text = text[:maxBytes] + "..."
	}
	if utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	return region.Escape(text)
}

// Group names a group of servers.
func Group(group string) string {
	if group == "" {
		return "the built-in group"
	}
	return "group " + group
}

// Range shows some keys of a table.
func Range(table string, keys region.Range) string {
	return fmt.Sprintf("[%s, %s)", region.FormatKey(table, keys.Start), region.FormatKey(table, keys.End))
}
