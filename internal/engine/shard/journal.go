package shard

// A journal is a series of files. Each is a header and then batches:
//
//	file    | header | batch | batch | ... | zeros
//
//	header  a record "RMjh":
//	        | region | epoch | claimant | file's first, epoch, serial | previous file's | derived | salt |
//
//	batch   | "RMjb" | first id u64 | count u32 | length u32 | entries' CRC u32 | CRC ^ salt u32 | entries |
//
//	entry   | op uvarint | length uvarint | data |
//
// Entries are numbered 1, 2, 3... A batch is one durable write, and counts whole or not at all. Its
// second CRC covers the 24 bytes before it. The salt keeps a batch that a user has stored as a
// value from ever passing for a real one.
//
// A writer starts a batch only when the one before is durable, so a crash tears at most the last.
// Bytes that do not parse are therefore a torn tail if they are in the newest file, and no sound
// batch follows them. Anywhere else they are damage, as they are if end.go
// has noted their entries.
//
// Claim files and the retired file are a header alone.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// A journal is one of the two ways of laying entries out and fencing their writers: [segments]
// where files can grow, and [objectJournal] where they cannot. One goroutine at a time may use claim,
// resume, write and rotate.
type journal interface {
	// claim keeps every earlier owner from committing more, and returns the files as they are after that.
	// Unless it fails, it calls shows once or more, as soon as the claim is there for others to see.
	claim(ctx context.Context, shows func()) (listing, error)
	// watch returns a check of the claim, which may run beside writes.
	watch() func(context.Context) error
	// read passes each batch after *at to apply, and moves *at past it.
	read(ctx context.Context, files listing, at *position, apply func(batch) error) error
	// resume makes all up to at, where read has ended, durable and final. Writing may then begin.
	resume(ctx context.Context, files listing, at position) error
	// write commits a batch. After an error its outcome is unknown, and the next call must be claim.
	write(context.Context, batch) error
	// rotate asks that the next batch begin a file, so that those before can be trimmed.
	rotate()
	// obsolete returns the files that are neither fences nor needed to replay from after id.
	obsolete(ctx context.Context, files listing, id uint64) ([]string, error)
}

func newJournal(h shardDir, owner claim) journal {
	if appender, ok := h.store.(store.Appender); ok {
		return &segments{shardDir: h, appender: appender, owner: owner}
	}
	return &objectJournal{shardDir: h, owner: owner}
}

// A position is how far a journal has been read.
type position struct {
	id uint64 // of the last entry that the state holds

	// For objects: the serial of the next one.
	serial uint64

	// For segments: the last batch that was read, and where. It may yet be cut off.
	last    batch
	segment file
	offset  int64
	unsure  bool // it may not be durable
	torn    int  // how many bytes after it are neither a batch nor zeros
}

// errDiverged says that a position is not on the journal that counts.
var errDiverged = errors.New("the journal has taken another course")

const (
	headerMagic      = "RMjh"
	batchMagic       = "RMjb"
	batchPrefixBytes = 28
	// maxHeaderBytes has room for a region with two keys of the greatest size.
	maxHeaderBytes = 128 << 10
)

type header struct {
	region          region.Region // left out of the objects that hold a batch
	epoch, claimant uint64
	self, previous  file
	derived         bool // entry 1 follows image.0, not the empty state
	salt            uint32
}

func newHeader(r region.Region, owner claim, self file) header {
	return header{region: r, epoch: owner.epoch, claimant: owner.claimant, self: self, salt: rand.Uint32()}
}

func (h header) encode() []byte {
	var derived uint64
	if h.derived {
		derived = 1
	}
	var e encoder
	e.region(h.region)
	e.numbers(h.epoch, h.claimant, h.self.first, h.self.epoch, h.self.serial)
	e.numbers(h.previous.first, h.previous.epoch, h.previous.serial, derived, uint64(h.salt))
	return wrap(headerMagic, e)
}

func decodeHeader(data []byte) (h header, size int, err error) {
	body, size, err := unwrap(headerMagic, data)
	if err != nil {
		return header{}, 0, err
	}
	d := decoder{rest: body}
	h = header{
		region: d.region(), epoch: d.number(), claimant: d.number(),
		self:     file{d.number(), d.number(), d.number()},
		previous: file{d.number(), d.number(), d.number()},
		derived:  d.number() != 0, salt: uint32(d.number()),
	}
	if !d.finished() {
		return header{}, 0, errMalformed
	}
	return h, size, nil
}

// checkHeader decodes the header of a journal file, which must be the one that it is named as.
func (h shardDir) checkHeader(f file, data []byte) (head header, size int, err error) {
	head, size, err = decodeHeader(data)
	foreign := head.region.Table != "" && h.region.Table != "" && head.region != h.region
	if err == nil && (head.self != f || foreign) {
		err = errMalformed
	}
	if err != nil {
		return header{}, 0, h.damaged(f.name(), err)
	}
	return head, size, nil
}

// checkOrigin refuses to replay a successor's journal over nothing, which would lose what it inherited.
func (h shardDir) checkOrigin(head header, files listing, at position) error {
	if at.id == 0 && head.derived && !files.derived() {
		return h.damaged(imageName(0), errMissing)
	}
	return nil
}

type entry struct {
	op   Op
	data []byte
}

type batch struct {
	first   uint64
	entries []entry
}

// next returns the id of the entry after the batch.
func (b batch) next() uint64 { return b.first + uint64(len(b.entries)) }

func (b batch) equal(other batch) bool {
	return bytes.Equal(b.appendTo(nil, 0), other.appendTo(nil, 0))
}

func (b batch) appendTo(data []byte, salt uint32) []byte {
	size := batchPrefixBytes
	for _, entry := range b.entries {
		size += 2 + binary.MaxVarintLen32 + len(entry.data)
	}
	start := len(data)
	e := encoder(append(data, make([]byte, size)...)[:start+batchPrefixBytes])
	for _, entry := range b.entries {
		e.numbers(uint64(entry.op))
		e.bytes(entry.data)
	}
	prefix, body := e[start:start+batchPrefixBytes], e[start+batchPrefixBytes:]
	copy(prefix, batchMagic)
	binary.LittleEndian.PutUint64(prefix[4:], b.first)
	binary.LittleEndian.PutUint32(prefix[12:], uint32(len(b.entries)))
	binary.LittleEndian.PutUint32(prefix[16:], uint32(len(body)))
	binary.LittleEndian.PutUint32(prefix[20:], checksum(body))
	binary.LittleEndian.PutUint32(prefix[24:], checksum(prefix[:24])^salt)
	return e
}

func beginsBatch(data []byte, salt uint32) bool {
	return len(data) >= batchPrefixBytes && string(data[:4]) == batchMagic &&
		checksum(data[:24])^salt == binary.LittleEndian.Uint32(data[24:])
}

// decodeBatch returns the batch that data begins with and its size, which is 0 if there is no sound one.
func decodeBatch(data []byte, salt uint32) (b batch, size int) {
	if !beginsBatch(data, salt) {
		return batch{}, 0
	}
	end := batchPrefixBytes + int64(binary.LittleEndian.Uint32(data[16:]))
	if end > int64(len(data)) || checksum(data[batchPrefixBytes:end]) != binary.LittleEndian.Uint32(data[20:]) {
		return batch{}, 0
	}
	b.first = binary.LittleEndian.Uint64(data[4:])
	d := decoder{rest: data[batchPrefixBytes:end]}
	for len(d.rest) > 0 {
		b.entries = append(b.entries, entry{Op(d.number()), d.bytes()})
	}
	if d.failed || len(b.entries) == 0 || len(b.entries) != int(binary.LittleEndian.Uint32(data[12:])) {
		return batch{}, 0
	}
	return b, int(end)
}

// tornTail reports whether data, which begins with no sound batch, is what a crash may leave.
// A later batch, even a torn one, proves that this one was once whole.
func tornTail(data []byte, salt uint32) bool {
	for len(data) > 0 {
		at := bytes.Index(data[1:], []byte(batchMagic))
		if at < 0 {
			break
		}
		if data = data[1+at:]; beginsBatch(data, salt) {
			return false
		}
	}
	return true
}
