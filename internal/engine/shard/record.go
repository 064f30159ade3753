package shard

// A record wraps an image, and the header of every other file but a chunk:
//
//	+---------+-------------+------------+------+------------------------------+
//	| magic 4 | version u16 | length u32 | body | CRC-32C of all before it u32 |
//	+---------+-------------+------------+------+------------------------------+
//
// Fixed-size numbers are little-endian. In a body, a number is a uvarint, and a string is its
// length and then its bytes. Versions only go up, and this wrapping is the same in all of them, so
// a newer file is never mistaken for a damaged one.

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/rootmeta/rootmeta/region"
)

const (
	formatVersion     = 3 // Versions 1 and 2 are read in the same way. The number keeps older programs out.
	recordPrefixBytes = 10
	checksumBytes     = 4
)

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func wrap(magic string, body []byte) []byte {
	record := append(make([]byte, 0, recordPrefixBytes+len(body)+checksumBytes), magic...)
	record = binary.LittleEndian.AppendUint16(record, formatVersion)
	record = binary.LittleEndian.AppendUint32(record, uint32(len(body)))
	record = append(record, body...)
	return binary.LittleEndian.AppendUint32(record, checksum(record))
}

// unwrap returns the body of the record that data begins with, and the size of that record.
func unwrap(magic string, data []byte) (body []byte, size int, err error) {
	if len(data) < recordPrefixBytes+checksumBytes {
		return nil, 0, errCutShort
	}
	if string(data[:len(magic)]) != magic {
		return nil, 0, errMalformed
	}
	end := recordPrefixBytes + int64(binary.LittleEndian.Uint32(data[6:]))
	switch {
	case end+checksumBytes > int64(len(data)):
		return nil, 0, errCutShort
	case checksum(data[:end]) != binary.LittleEndian.Uint32(data[end:]):
		return nil, 0, errChecksum
	case binary.LittleEndian.Uint16(data[4:]) > formatVersion:
		return nil, 0, errNewerFormat
	}
	return data[recordPrefixBytes:end], int(end) + checksumBytes, nil
}

// An encoder is a body that is being written.
type encoder []byte

func (e *encoder) numbers(numbers ...uint64) {
	for _, n := range numbers {
		*e = binary.AppendUvarint(*e, n)
	}
}

func (e *encoder) bytes(b []byte) {
	e.numbers(uint64(len(b)))
	*e = append(*e, b...)
}

func (e *encoder) strings(strings ...string) {
	for _, s := range strings {
		e.bytes([]byte(s))
	}
}

func (e *encoder) region(r region.Region) {
	e.strings(r.Table, r.UID, r.Start, r.End)
	e.numbers(r.ID)
}

// A decoder reads a body. Past a fault it yields zeros, so a caller checks once, at the end.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) finished() bool { return !d.failed && len(d.rest) == 0 }

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		*d = decoder{failed: true}
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) bytes() []byte {
	n := d.number()
	if n > uint64(len(d.rest)) {
		*d = decoder{failed: true}
	}
	if n == 0 || d.failed {
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) string() string { return string(d.bytes()) }

func (d *decoder) keyRange() region.Range { return region.Range{Start: d.string(), End: d.string()} }

func (d *decoder) region() region.Region {
	return region.Region{Table: d.string(), UID: d.string(), Range: d.keyRange(), ID: d.number()}
}
