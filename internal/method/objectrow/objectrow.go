// Package objectrow says how objects lie in the rows of a table. It does no I/O.
//
//	row key = object's key, with FF after each 00 | 00 | part | rest
//
//	part     rest                            value
//	Alarm                                    time; then when it was set, if that was later
//	Expiry   time, idempotency key           none
//	Receipt  idempotency key                 time of expiry, fingerprint of the call, its response
//	Entry    the entry's key                 the entry's value
//	Cleared                                  time of the purge, version at the clearing
//	Timer    time, number                    time, message
//	         eight 00, time, number          the same, for one that is paused after a failure
//	Outbox   receiver's address, number      time of the next attempt or 0, message
//	Task     the task's address, number      the same
//	Failed   number                          time of the failure, message
//	Name     the sender's name for it        part and rest of a timer or a task
//	Mark     sender's uid, address           the number of the last message that was taken from it
//	Backlog                                  how many rows the outbox and the tasks have
//
// A time is Unix microseconds. It, a version and a number are eight bytes, big-endian. A message is a wire.Message. An
// address is a table, 00, a key or a name with FF after each 00, and 00 01. The value is the row's one column.
//
// Routes, views and grants go by objects' keys, and only a shard sees the keys of rows. The keys of rows sort in
// the same order as their objects' keys, so any boundary falls between two objects.
package objectrow

import (
	"encoding/binary"
	"strings"

	"github.com/rootmeta/rootmeta/region"
)

// UIDPrefix begins the uid of a table of objects. So whoever has a region or a route knows its kind.
const UIDPrefix = "obj-"

// Column names the one column of each row.
const Column = "v"

// Holds reports whether the table with that uid holds objects.
func Holds(uid string) bool { return strings.HasPrefix(uid, UIDPrefix) }

// A Part is a kind of row of an object.
type Part byte

// The parts, in the order in which they lie. Their numbers are stored.
const (
	Alarm Part = 1 + iota
	Expiry
	Receipt
	Entry
	// Cleared stays from a clearing of the object until its earlier replies have left the store.
	Cleared
	Timer
	Outbox
	Task
	Failed
	Name
	Mark
	Backlog
	// End follows all of an object's rows, and none has it.
	End
)

func escape(key string) string { return strings.ReplaceAll(key, "\x00", "\x00\xFF") }

// Key returns the key of a row.
func Key(object string, part Part, rest string) string {
	return escape(object) + string([]byte{0, byte(part)}) + rest
}

// Split undoes [Key]. The part is 0 if row is no such key.
func Split(row string) (object string, part Part, rest string) {
	end := 0
	for ; end+1 < len(row) && (row[end] != 0 || row[end+1] == 0xFF); end++ {
	}
	if end+1 < len(row) {
		row, part, rest = row[:end], Part(row[end+1]), row[end+2:]
	}
	return strings.ReplaceAll(row, "\x00\xFF", "\x00"), part, rest
}

// Within returns the rows of one part of an object whose rests are in a range.
func Within(object string, part Part, rests region.Range) region.Range {
	rows := region.Range{Start: Key(object, part, rests.Start), End: Key(object, part, rests.End)}
	if rests.End == "" {
		rows.End = Key(object, part+1, "")
	}
	return rows
}

// Rows returns the rows that some keys of a table stand for. In a plain table, they are the same.
func Rows(uid string, keys region.Range) region.Range {
	if !Holds(uid) {
		return keys
	}
	return region.Range{Start: escape(keys.Start), End: escape(keys.End)}
}

// Owner returns the key by which a row of a table is routed. In a plain table, that is its own.
func Owner(uid, row string) string {
	if Holds(uid) {
		row, _, _ = Split(row)
	}
	return row
}

// Timed returns text with a time in front of it.
func Timed(micros int64, text string) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(max(micros, 0)))) + text
}

// CutTime undoes [Timed]. Text that is too short has the time 0.
func CutTime(text string) (micros int64, rest string) {
	const timeBytes = 8
	if len(text) < timeBytes {
		return 0, ""
	}
	return int64(binary.BigEndian.Uint64([]byte(text[:timeBytes]))), text[timeBytes:]
}

// Address returns what stands for a key of a table within the rest of a row. No address begins with another.
func Address(table, key string) string { return table + "\x00" + Key(key, 1, "") }

// CutAddress undoes [Address], and passes over whatever follows it.
func CutAddress(text string) (table, key string) {
	table, text, _ = strings.Cut(text, "\x00")
	key, _, _ = Split(text)
	return table, key
}

// Numbered returns text with a number after it.
func Numbered(text string, number uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(text), number))
}

// CutNumber undoes [Numbered]. Text that is too short has the number 0.
func CutNumber(text string) (rest string, number uint64) {
	const numberBytes = 8
	if len(text) < numberBytes {
		return "", 0
	}
	return text[:len(text)-numberBytes], binary.BigEndian.Uint64([]byte(text[len(text)-numberBytes:]))
}

// HoldsMessages reports whether each row of a part is a message.
func (p Part) HoldsMessages() bool { return Timer <= p && p <= Failed }

// Paused begins the rest of a timer that is paused after a failure. It sorts before every time that a timer can have.
const Paused = "\x00\x00\x00\x00\x00\x00\x00\x00"

// IsPausedTimer reports whether a row is that of such a timer.
func IsPausedTimer(row string) bool {
	_, part, rest := Split(row)
	return part == Timer && strings.HasPrefix(rest, Paused)
}
