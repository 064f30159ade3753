package ingest

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"os"
	"slices"
)

const (
	// runSightings is how many keys are remembered in memory: 12 MiB of them.
	runSightings  = 1 << 19
	sightingBytes = 24
)

// A sighting is a key, by a hash too long to collide, and the line that it was on.
type sighting struct{ high, low, line uint64 }

func compareSightings(a, b sighting) int {
	if a.high != b.high {
		return cmp.Compare(a.high, b.high)
	}
	return cmp.Or(cmp.Compare(a.low, b.low), cmp.Compare(a.line, b.line))
}

// A repeatFinder finds a key that comes twice, in bounded memory: it spills sorted runs to a
// temporary file, and merges them at the end.
type repeatFinder struct {
	seeds     [2]maphash.Seed
	runLength int
	run       []sighting
	spill     *os.File // nil until a run is full
	spilled   int      // runs
}

func newRepeatFinder(runLength int) *repeatFinder {
	return &repeatFinder{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, runLength: runLength}
}

func (f *repeatFinder) add(key string, line int) (err error) {
	f.run = append(f.run, sighting{maphash.String(f.seeds[0], key), maphash.String(f.seeds[1], key), uint64(line)})
	if len(f.run) < f.runLength {
		return nil
	}
	if f.spill == nil {
		if f.spill, err = namelessFile(); err != nil {
			return err
		}
	}
	slices.SortFunc(f.run, compareSightings)
	out := bufio.NewWriter(f.spill)
	for _, s := range f.run {
		order := binary.LittleEndian
		_, _ = out.Write(order.AppendUint64(order.AppendUint64(order.AppendUint64(out.AvailableBuffer(), s.high), s.low), s.line)) // Flush has the error.
	}
	f.run, f.spilled = f.run[:0], f.spilled+1
	return out.Flush()
}

// A runCursor is the lowest sighting of a run that has not been merged.
type runCursor struct {
	sighting
	next func() (sighting, error)
}

// earliest returns the first line whose key came before, and the line where it did; or zeros.
func (f *repeatFinder) earliest() (first, again int, err error) {
	var cursors []runCursor // the lowest is last
	advance := func(c runCursor) (err error) {
		if c.sighting, err = c.next(); errors.Is(err, io.EOF) {
			return nil
		}
		at, _ := slices.BinarySearchFunc(cursors, c, func(a, b runCursor) int { return compareSightings(b.sighting, a.sighting) })
		cursors = slices.Insert(cursors, at, c)
		return err
	}
	for _, next := range f.runs() {
		if err := advance(runCursor{next: next}); err != nil {
			return 0, 0, err
		}
	}
	for previous := (sighting{}); len(cursors) > 0 && err == nil; {
		c := cursors[len(cursors)-1]
		if c.high == previous.high && c.low == previous.low && (again == 0 || int(c.line) < again) {
			first, again = int(previous.line), int(c.line)
		}
		previous, cursors = c.sighting, cursors[:len(cursors)-1]
		err = advance(c)
	}
	return first, again, err
}

func (f *repeatFinder) runs() []func() (sighting, error) {
	slices.SortFunc(f.run, compareSightings)
	rest := f.run
	runs := []func() (sighting, error){func() (s sighting, err error) {
		if len(rest) == 0 {
			return s, io.EOF
		}
		s, rest = rest[0], rest[1:]
		return s, nil
	}}
	runBytes := int64(f.runLength) * sightingBytes
	for i := range int64(f.spilled) {
		in, b := bufio.NewReader(io.NewSectionReader(f.spill, i*runBytes, runBytes)), make([]byte, sightingBytes)
		runs = append(runs, func() (sighting, error) {
			_, err := io.ReadFull(in, b)
			order := binary.LittleEndian
			return sighting{order.Uint64(b), order.Uint64(b[8:]), order.Uint64(b[16:])}, err
		})
	}
	return runs
}

func (f *repeatFinder) close() {
	if f.spill != nil {
		_ = f.spill.Close() // Nothing in it is wanted.
	}
}

// namelessFile returns a temporary file that vanishes when it is closed, or the process is killed.
func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "rootmeta-load-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
