package ingest

import (
	"encoding/binary"
	"hash/maphash"
)

// repeatRunBytes is how much of its memory of keys a load holds before it spills.
const repeatRunBytes = 12 << 20

// A repeatFinder finds a key that comes twice, in bounded memory. It sorts lines by a hash of their
// key that is too long to collide.
type repeatFinder struct {
	seeds [2]maphash.Seed
	sorter
}

func newRepeatFinder(runBytes int) *repeatFinder {
	return &repeatFinder{[2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, sorter{runBytes: runBytes}}
}

func (f *repeatFinder) note(key string, line int) error {
	hash := binary.BigEndian.AppendUint64(make([]byte, 0, 16), maphash.String(f.seeds[0], key))
	hash = binary.BigEndian.AppendUint64(hash, maphash.String(f.seeds[1], key))
	return f.add(binary.AppendUvarint(appendString(make([]byte, 0, 24), hash), uint64(line)))
}

// earliest returns the first line whose key came before, and the line where it did; or zeros.
func (f *repeatFinder) earliest() (first, again int, err error) {
	var previous [16]byte
	var previousLine uint64
	err = f.each(func(hash, rest []byte) error {
		line, _ := binary.Uvarint(rest)
		if [16]byte(hash) == previous && (again == 0 || int(line) < again) {
			first, again = int(previousLine), int(line)
		}
		previous, previousLine = [16]byte(hash), line
		return nil
	})
	return first, again, err
}
