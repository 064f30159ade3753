package wal

// A log is a file of commits. Fixed-size numbers are little-endian, and the others are uvarints.
//
//	log     | commit | commit | ... | zeros
//	commit  | "RMw3" | length u32 | writes' CRC u32 | CRC ^ salt u32 | write | write | ... |
//	write   | length | file's name | offset | length | data |
//
// The second CRC covers the 12 bytes before it. The salt is the CRC of the log's name, which is random. It keeps
// a commit that a user has stored as a value from ever passing for a real one.
//
// A commit is begun only when the one before is durable, so a crash tears at most the last. Bytes that do not
// parse are therefore a torn tail if no commit begins after them, and otherwise they are damage.

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"path"
)

const (
	magic       = "RMw3"
	prefixBytes = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

func saltOf(log string) uint32 { return checksum([]byte(path.Base(log))) }

// A write is some bytes of a file.
type write struct {
	name   string
	offset int64
	data   []byte
}

// maxBytes is at least the size of w in a commit.
func (w write) maxBytes() int { return len(w.name) + len(w.data) + 2*binary.MaxVarintLen64 }

func encode(writes []write, salt uint32) []byte {
	size := prefixBytes
	for _, w := range writes {
		size += w.maxBytes()
	}
	commit := make([]byte, prefixBytes, size)
	for _, w := range writes {
		commit = append(binary.AppendUvarint(commit, uint64(len(w.name))), w.name...)
		commit = binary.AppendUvarint(commit, uint64(w.offset))
		commit = append(binary.AppendUvarint(commit, uint64(len(w.data))), w.data...)
	}
	copy(commit, magic)
	binary.LittleEndian.PutUint32(commit[4:], uint32(len(commit)-prefixBytes))
	binary.LittleEndian.PutUint32(commit[8:], checksum(commit[prefixBytes:]))
	binary.LittleEndian.PutUint32(commit[12:], checksum(commit[:12])^salt)
	return commit
}

// decode passes the writes of every sound commit to visit, and returns where the first damage begins, or -1.
func decode(log []byte, salt uint32, visit func(write)) (damagedAt int) {
	damagedAt = -1
	for at := 0; at < len(log); {
		if body, sound := bodyAt(log[at:], salt); sound && decodeWrites(body, visit) {
			at += prefixBytes + len(body)
			continue
		}
		next := nextCommit(log, at+1, salt)
		if next < len(log) && damagedAt < 0 {
			damagedAt = at
		}
		at = next
	}
	return damagedAt
}

func beginsCommit(data []byte, salt uint32) bool {
	return len(data) >= prefixBytes && string(data[:4]) == magic && checksum(data[:12])^salt == binary.LittleEndian.Uint32(data[12:])
}

// nextCommit returns where the first commit from an offset on begins, even a torn one, or else the log's length.
func nextCommit(log []byte, from int, salt uint32) int {
	for {
		skipped := bytes.Index(log[from:], []byte(magic))
		if skipped < 0 {
			return len(log)
		}
		if beginsCommit(log[from+skipped:], salt) {
			return from + skipped
		}
		from += skipped + 1
	}
}

func bodyAt(data []byte, salt uint32) (body []byte, sound bool) {
	if !beginsCommit(data, salt) {
		return nil, false
	}
	end := prefixBytes + int64(binary.LittleEndian.Uint32(data[4:]))
	if end > int64(len(data)) {
		return nil, false
	}
	return data[prefixBytes:end], checksum(data[prefixBytes:end]) == binary.LittleEndian.Uint32(data[8:])
}

func decodeWrites(body []byte, visit func(write)) (sound bool) {
	for len(body) > 0 {
		name, rest, sound := cutField(body)
		offset, n := binary.Uvarint(rest)
		if !sound || n <= 0 || int64(offset) < 0 {
			return false
		}
		data, rest, sound := cutField(rest[n:])
		if !sound {
			return false
		}
		visit(write{string(name), int64(offset), data})
		body = rest
	}
	return true
}

func cutField(data []byte) (field, rest []byte, sound bool) {
	length, n := binary.Uvarint(data)
	if n <= 0 || length > uint64(len(data)-n) {
		return nil, nil, false
	}
	return data[n:][:length], data[n:][length:], true
}
