package shard

import (
	"encoding/binary"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// FuzzJournal puts any bytes behind a sound batch. Replay keeps that batch, or reports damage.
func FuzzJournal(f *testing.F) {
	second := batch{2, []entry{{1, []byte("b")}, {opSkip, nil}}}.appendTo(nil, 0)
	f.Add(second, true)
	f.Add(second[:batchPrefixBytes+1], true)
	f.Add(append([]byte("junk"), second...), true)
	f.Add(append(header{self: file{first: 2}}.encode(), second...), false)
	f.Fuzz(func(t *testing.T, data []byte, appends bool) {
		w := world{store.NewMemory(), t, appends}
		h, self := dirOf(w, whole), file{first: 1}
		if appends {
			self.epoch = 1
		}
		first := batch{1, []entry{{1, []byte("a")}}}.appendTo(header{self: self}.encode(), 0)
		if appends {
			first = append(first, data...)
		} else {
			must(t, w.Create(t.Context(), h.path(file{first: 2}.name()), data))
		}
		must(t, w.Create(t.Context(), h.path(self.name()), first))
		l := &ledger{store: w}
		_, err := Follow(t.Context(), Config{Store: w.store(), Region: whole}, l)
		if err != nil && !errors.Is(err, region.ErrDamaged) && !strings.Contains(err.Error(), "newer format") {
			t.Fatal(err)
		}
		equal(t, strings.HasPrefix(l.String(), "a") || err != nil, true)
	})
}

// FuzzImage also wraps its input in a sound record, to reach the parser behind the checksum.
func FuzzImage(f *testing.F) {
	chunk := Chunk{"chunk.1.2", left.Range, 3, 4, []byte("meta")}
	im := Image{left, 5, Contents{Chunks: []Chunk{chunk, chunk}, Extra: []byte("extra")}}
	decoded, err := decodeImage(im.encode())
	must(f, err)
	equal(f, reflect.DeepEqual(decoded, im), true)
	body, _, err := unwrap(imageMagic, im.encode())
	must(f, err)
	f.Add(im.encode())
	f.Add(body)
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, record := range [][]byte{data, wrap(imageMagic, data)} {
			if im, err := decodeImage(record); err == nil {
				again, err := decodeImage(im.encode())
				must(t, err)
				equal(t, reflect.DeepEqual(again, im), true)
			}
		}
	})
}

// sealed puts sound checksums around any body, which a fuzzer cannot do by chance.
func sealed(first uint64, entries uint32, body []byte) []byte {
	data := binary.LittleEndian.AppendUint64([]byte(batchMagic), first)
	for _, n := range []uint32{entries, uint32(len(body)), checksum(body)} {
		data = binary.LittleEndian.AppendUint32(data, n)
	}
	return append(binary.LittleEndian.AppendUint32(data, checksum(data)), body...)
}

func FuzzABatchWithSoundChecksumsComesBackOrIsRefused(f *testing.F) {
	seed := batch{2, []entry{{1, []byte("b")}, {opSkip, nil}}}.appendTo(nil, 0)
	equal(f, string(sealed(2, 2, seed[batchPrefixBytes:])), string(seed))
	f.Add(uint64(2), uint32(2), seed[batchPrefixBytes:])
	f.Fuzz(func(t *testing.T, first uint64, entries uint32, body []byte) {
		data := sealed(first, entries, body)
		b, size := decodeBatch(data, 0)
		if size == 0 {
			return
		}
		again, _ := decodeBatch(b.appendTo(nil, 7), 7)
		if size != len(data) || b.first != first || len(b.entries) != int(entries) || !reflect.DeepEqual(again, b) {
			t.Fatalf("%v, of %d bytes, came back as %v", b, size, again)
		}
		_, cut := decodeBatch(data[:len(data)-1], 0)
		_, salted := decodeBatch(data, 7)
		equal(t, cut+salted, 0)
	})
}

func FuzzAHeaderWithASoundChecksumComesBackOrIsRefused(f *testing.F) {
	body, _, err := unwrap(headerMagic, header{left, 1, 2, file{3, 4, 5}, file{6, 7, 8}, true, 9}.encode())
	must(f, err)
	f.Add(body)
	f.Fuzz(func(t *testing.T, body []byte) {
		if h, _, err := decodeHeader(wrap(headerMagic, body)); err == nil {
			again, size, err := decodeHeader(h.encode())
			must(t, err)
			equal(t, again, h)
			equal(t, size, len(h.encode()))
		}
	})
}
