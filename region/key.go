package region

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rootmeta/rootmeta/internal/base/tuple"
)

// Escape returns key as text that is safe in a terminal or a log. Valid UTF-8 with nothing
// unprintable stays as it is. Otherwise each byte outside printable ASCII becomes \xHH, as in HBase.
// A backslash is always \x5C.
func Escape(key string) string {
	printable := utf8.ValidString(key) && !strings.ContainsFunc(key, func(c rune) bool { return !unicode.IsPrint(c) })
	if printable {
		return strings.ReplaceAll(key, `\`, `\x5C`)
	}
	const digits = "0123456789ABCDEF"
	text := make([]byte, 0, 2*len(key))
	for _, b := range []byte(key) {
		if b >= ' ' && b <= '~' && b != '\\' {
			text = append(text, b)
		} else {
			text = append(text, '\\', 'x', digits[b>>4], digits[b&15])
		}
	}
	return string(text)
}

// Unescape undoes [Escape]. A backslash that does not begin \xHH is [ErrInvalid].
func Unescape(text string) (string, error) {
	if !strings.Contains(text, `\`) {
		return text, nil
	}
	key := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if text[i] != '\\' {
			key = append(key, text[i])
			continue
		}
		digits, marked := strings.CutPrefix(text[i:min(i+4, len(text))], `\x`)
		b, err := strconv.ParseUint(digits, 16, 8)
		if !marked || len(digits) != 2 || err != nil {
			return "", Errorf(ErrInvalid, `bad escape at byte %d of key %s: write \xHH for a byte, and \x5C for a backslash`, i+1, quote(text))
		}
		key = append(key, byte(b))
		i += 3
	}
	return string(key), nil
}

// FormatKey returns a key of table as text. A key of -ROOT- or .META. is shown as the
// "table,startkey,id" that it encodes; any other as [Escape] shows it.
func FormatKey(table, key string) string {
	if IsIndex(table) {
		if inner, start, id, ok := tuple.Decode(key); ok {
			if table == RootTable {
				start = FormatKey(MetaTable, start)
			} else {
				start = Escape(start)
			}
			return Escape(inner) + "," + start + "," + strconv.FormatUint(id, 10)
		}
	}
	return Escape(key)
}

// CheckKey returns [ErrInvalid] for a key of table that is over the limit. The keys of system
// tables nest users' keys, so each level has room for the one below with every byte escaped.
func CheckKey(table, key string) error {
	limit := MaxKeyBytes
	if IsSystem(table) {
		limit = 5 * MaxKeyBytes
	}
	if len(key) > limit {
		return Errorf(ErrInvalid, "key %s is %d bytes long; the limit is %d", quote(key), len(key), limit)
	}
	return nil
}

// quote puts the start of a user's text in quotes, for an error message.
func quote(text string) string {
	const maxRunes = 48
	for i := range text {
		if utf8.RuneCountInString(text[:i]) == maxRunes {
			text = text[:i] + "..."
			break
		}
	}
	return `"` + strings.ReplaceAll(Escape(text), `\x5C`, `\`) + `"`
}
