// Package tuple encodes (table, start key, id) so that byte order is tuple order.
//
//	table 00 | start, with each 00 written as 00 FF | 00 01 | id, 8 bytes big-endian
//
// A table name holds no 00. The start key may itself be an encoded tuple, which is how
// -ROOT- names the regions of .META..
package tuple

import (
	"encoding/binary"
	"strings"
)

const (
	terminator = "\x00\x01"
	idBytes    = 8
)

// Encode returns the key of a tuple.
func Encode(table, start string, id uint64) string {
	var suffix [idBytes]byte
	binary.BigEndian.PutUint64(suffix[:], id)
	return table + "\x00" + strings.ReplaceAll(start, "\x00", "\x00\xff") + terminator + string(suffix[:])
}

// Decode undoes Encode. It allocates only for a start key that holds a zero byte.
func Decode(key string) (table, start string, id uint64, ok bool) {
	table, rest, _ := strings.Cut(key, "\x00")
	if len(rest) < len(terminator)+idBytes {
		return "", "", 0, false
	}
	escaped, ok := strings.CutSuffix(rest[:len(rest)-idBytes], terminator)
	if !ok {
		return "", "", 0, false
	}
	start = escaped
	if zeros := strings.Count(escaped, "\x00"); zeros > 0 {
		start = strings.ReplaceAll(escaped, "\x00\xff", "\x00")
		if len(start) != len(escaped)-zeros {
			return "", "", 0, false
		}
	}
	return table, start, binary.BigEndian.Uint64([]byte(rest[len(rest)-idBytes:])), true
}
