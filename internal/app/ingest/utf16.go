package ingest

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

const byteOrderMark = "\uFEFF"

// sniffUTF16 returns the byte order of a file that begins with head, or nil if it is not UTF-16.
// Without a mark, UTF-16 shows in the zero halves of its ASCII characters, which every delimiter is.
func sniffUTF16(head []byte) binary.ByteOrder {
	const sampleBytes = 4 << 10
	switch {
	case isUTF32(head):
		return nil
	case bytes.HasPrefix(head, []byte{0xFF, 0xFE}):
		return binary.LittleEndian
	case bytes.HasPrefix(head, []byte{0xFE, 0xFF}):
		return binary.BigEndian
	}
	if head = head[:min(len(head), sampleBytes)]; bytes.IndexByte(head, 0) > bytes.IndexAny(head, "\r\n")+1 && bytes.ContainsAny(head, "\r\n") {
		return nil // The first line has none, so they are in values.
	}
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch few := len(head) / 16; {
	case zeros[1] > max(1, few, 8*zeros[0]):
		return binary.LittleEndian
	case zeros[0] > max(1, few, 8*zeros[1]):
		return binary.BigEndian
	}
	return nil
}

func isUTF32(head []byte) bool {
	return bytes.HasPrefix(head, []byte{0xFF, 0xFE, 0, 0}) || bytes.HasPrefix(head, []byte{0, 0, 0xFE, 0xFF})
}

// A utf16Decoder turns UTF-16 into UTF-8. Where x/text would put U+FFFD for half a character, and
// so hide the damage, it puts a byte that is never UTF-8, for the reader to refuse by line.
type utf16Decoder struct {
	transform.NopResetter
	order binary.ByteOrder
}

func (d utf16Decoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		rest := src[read:]
		if len(rest) < 4 && !atEOF {
			return written, read, transform.ErrShortSrc
		}
		if len(dst)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		c, size, whole := d.decode(rest)
		if read += size; whole {
			written += utf8.EncodeRune(dst[written:], c)
		} else {
			dst[written] = 0xFF
			written++
		}
	}
	return written, read, nil
}

func (d utf16Decoder) decode(src []byte) (c rune, size int, whole bool) {
	if len(src) < 2 {
		return 0, 1, false
	}
	if c = rune(d.order.Uint16(src)); !utf16.IsSurrogate(c) {
		return c, 2, true
	}
	if len(src) >= 4 {
		if c = utf16.DecodeRune(c, rune(d.order.Uint16(src[2:]))); c != utf8.RuneError {
			return c, 4, true
		}
	}
	return 0, 2, false
}
