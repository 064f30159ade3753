package ui

import (
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rootmeta/rootmeta/region"
)

const maxExcerptBytes = 512

// An excerpt is the start of a user's bytes, escaped.
type excerpt struct {
	Text string `json:"text"`
	// Bytes is the size of the whole, if that is longer.
	Bytes int `json:"bytes,omitempty"`
}

func excerptOf(whole string) excerpt {
	if len(whole) <= maxExcerptBytes {
		return excerpt{Text: region.Escape(whole)}
	}
	end := maxExcerptBytes
	for end > maxExcerptBytes-utf8.UTFMax+1 && !utf8.RuneStart(whole[end]) { // Half a character would look like binary.
		end--
	}
	return excerpt{region.Escape(whole[:end]), len(whole)}
}

// valueOf is [excerptOf], but leaves printable JSON as it is, since that has escapes of its own.
func valueOf(whole string) excerpt {
	e := excerptOf(whole)
	start, _ := region.Unescape(e.Text) // It has just been escaped.
	printable := utf8.ValidString(start) && !strings.ContainsFunc(start, func(c rune) bool { return !unicode.IsPrint(c) })
	if printable && start != e.Text && json.Valid([]byte(whole)) {
		e.Text = start
	}
	return e
}
