package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/rootmeta/rootmeta/client"
)

const (
	sortRunBytes    = 32 << 20
	sortBufferBytes = 16 << 10 // for each run, while they are merged
)

// A sorter puts rows in order of key, and those of one key in the order given. Rows that arrive in
// order fill one chunk of a region after another; scattered, each checkpoint rewrites them all.
//
// It holds one run in memory, and the rest in a temporary file. Every string is a uvarint length
// and its bytes, and a row is one string that holds its key and then the rest.
type sorter struct {
	runBytes int
	rows     []sortedRow
	bytes    int

	file *os.File
	runs []io.Reader
	size int64
}

type sortedRow struct {
	key, whole []byte
	order      int
}

func appendString[T string | []byte](to []byte, s T) []byte {
	return append(binary.AppendUvarint(to, uint64(len(s))), s...)
}

func cutString(from []byte) (s, rest []byte) {
	length, n := binary.Uvarint(from)
	return from[n : n+int(length)], from[n+int(length):]
}

func encodeRow(r record) []byte {
	size := len(r.key) + r.bytes() + (1+2*len(r.values))*binary.MaxVarintLen16
	whole := appendString(make([]byte, 0, size), r.key)
	for i, value := range r.values {
		whole = appendString(appendString(whole, r.names[i]), value)
	}
	return whole
}

func decodeRow(key, columns []byte) client.Mutation {
	m := client.Mutation{Key: string(key), Columns: map[string]string{}}
	for len(columns) > 0 {
		var name, value []byte
		name, columns = cutString(columns)
		value, columns = cutString(columns)
		m.Columns[string(name)] = string(value)
	}
	return m
}

// add takes a row, which begins with its key.
func (s *sorter) add(whole []byte) error {
	key, _ := cutString(whole)
	s.rows = append(s.rows, sortedRow{key, whole, len(s.rows)})
	const rowOverheadBytes = 56
	if s.bytes += cap(whole) + rowOverheadBytes; s.bytes < s.runBytes {
		return nil
	}
	if err := s.spill(); err != nil {
		return fmt.Errorf("cannot sort the rows in %s: %w", os.TempDir(), err)
	}
	return nil
}

// takeRun returns the rows in memory, in order, and forgets them.
func (s *sorter) takeRun() []byte {
	slices.SortFunc(s.rows, func(a, b sortedRow) int { return cmp.Or(bytes.Compare(a.key, b.key), a.order-b.order) })
	run := make([]byte, 0, s.bytes)
	for _, row := range s.rows {
		run = appendString(run, row.whole)
	}
	clear(s.rows)
	s.rows, s.bytes = s.rows[:0], 0
	return run
}

func (s *sorter) spill() (err error) {
	if s.file == nil {
		if s.file, err = namelessFile(); err != nil {
			return err
		}
	}
	n, err := s.file.Write(s.takeRun())
	s.runs, s.size = append(s.runs, io.NewSectionReader(s.file, s.size, int64(n))), s.size+int64(n)
	return err
}

func (s *sorter) close() {
	if s.file != nil {
		_ = s.file.Close() // Nothing in it is wanted any more.
	}
}

// each yields all the rows, once, until yield returns an error.
func (s *sorter) each(yield func(key, rest []byte) error) error {
	var heads []*runHead // in order of their next rows
	advance := func(head *runHead) error {
		more, err := head.advance()
		if more {
			at, _ := slices.BinarySearchFunc(heads, head, (*runHead).compare)
			heads = slices.Insert(heads, at, head)
		}
		return err
	}
	for i, run := range append(s.runs, bytes.NewReader(s.takeRun())) {
		if err := advance(&runHead{reader: bufio.NewReaderSize(run, sortBufferBytes), order: i}); err != nil {
			return err
		}
	}
	for len(heads) > 0 {
		first := heads[0]
		if err := yield(first.key, first.columns); err != nil {
			return err
		}
		heads = slices.Delete(heads, 0, 1)
		if err := advance(first); err != nil {
			return err
		}
	}
	return nil
}

// A runHead is the next row of one run.
type runHead struct {
	reader              *bufio.Reader
	order               int
	whole, key, columns []byte
}

func (h *runHead) advance() (more bool, err error) {
	length, err := binary.ReadUvarint(h.reader)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	if err == nil {
		h.whole = slices.Grow(h.whole[:0], int(length))[:length]
		_, err = io.ReadFull(h.reader, h.whole)
	}
	if err != nil {
		return false, fmt.Errorf("cannot read back the rows sorted in %s: %w", os.TempDir(), err)
	}
	h.key, h.columns = cutString(h.whole)
	return true, nil
}

func (h *runHead) compare(other *runHead) int {
	return cmp.Or(bytes.Compare(h.key, other.key), h.order-other.order)
}
