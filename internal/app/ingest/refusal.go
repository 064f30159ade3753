package ingest

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/rootmeta/rootmeta/region"
)

func invalid(format string, args ...any) error {
	return region.Errorf(region.ErrInvalid, format, args...)
}

// CannotRead is the error for a file that a user named.
func CannotRead(name string, err error) error {
	if wrapped, ok := errors.AsType[*fs.PathError](err); ok {
		err = wrapped.Err
	}
	return invalid("cannot read %s: %v", name, err)
}

// excerpt quotes the start of a user's text, for a message.
func excerpt(text string) string {
	const maxRunes = 48
	if short := fmt.Sprintf("%.*s", maxRunes, text); short != text {
		text = short + "..."
	}
	return `"` + region.Escape(text) + `"`
}

// excerpts quotes the first few of names.
func excerpts(names []string) string {
	const most = 8
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, excerpt(name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-most)
	}
	return strings.Join(quoted, ", ")
}

// checkRow returns why no row can have this key and so many bytes of columns, if none can.
func checkRow(key string, columnBytes int) error {
	switch {
	case key == "":
		return errors.New("the key is empty")
	case len(key) > region.MaxKeyBytes:
		return fmt.Errorf("key %s is %d bytes long; the limit is %d", excerpt(key), len(key), region.MaxKeyBytes)
	case len(key)+columnBytes > region.MaxRowBytes:
		return fmt.Errorf("row %s is %d bytes; the limit is %d (1 MiB)", excerpt(key), len(key)+columnBytes, region.MaxRowBytes)
	}
	return nil
}

// foreignFormat names the format of a file that begins with head, if it is one that people mistake
// for text, and says what to do.
func foreignFormat(head []byte) string {
	for _, format := range [...]struct{ magic, advice string }{
		{"\xFF\xFE\x00\x00", "it is UTF-32; save it as UTF-8"},
		{"\x00\x00\xFE\xFF", "it is UTF-32; save it as UTF-8"},
		{"PK\x03\x04", "it is a workbook or a ZIP archive; export or unpack it"},
		{"\xD0\xCF\x11\xE0", "it is an Excel workbook; export it"},
		{"\x1F\x8B", "it is compressed with gzip; unpack it"},
		{"\x28\xB5\x2F\xFD", "it is compressed with zstd; unpack it"},
		{"\xFD7zXZ", "it is compressed with xz; unpack it"},
		{"PAR1\x15", "it is Parquet; export it"},
		{"SQLite format 3\x00", "it is an SQLite database; export a table"},
		{"%PDF-", "it is a PDF"},
	} {
		if len(head) >= len(format.magic) && string(head[:len(format.magic)]) == format.magic {
			return format.advice
		}
	}
	return ""
}
