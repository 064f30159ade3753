package shard

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"
)

// A Span is entries of a journal that follow one another: all sound, or all lost.
type Span struct {
	// Last is below First if it is not known whether anything was written from First on.
	First, Last uint64
	Lost        bool
	// Entries are those of a sound span that are the State's.
	Entries []SalvagedEntry
}

// A SalvagedEntry is a sound entry that lies beyond damage.
type SalvagedEntry struct {
	ID   uint64
	Op   Op
	Data []byte
}

// spansAfter accounts for every entry after id. Each batch has its own ids and checksums, so it can be trusted
// whatever lies before it.
func (h shardDir) spansAfter(ctx context.Context, files listing, id uint64) (spans []Span, err error) {
	batches, endsWell, err := h.soundBatches(ctx, files)
	if err != nil {
		return nil, err
	}
	next := id + 1
	for _, b := range batches {
		if b.first < next {
			continue
		}
		if b.first > next {
			spans = append(spans, Span{First: next, Last: b.first - 1, Lost: true})
		}
		if b.first > next || len(spans) == 0 {
			spans = append(spans, Span{First: b.first})
		}
		span := &spans[len(spans)-1]
		for i, e := range b.entries {
			if e.op < opRetire {
				span.Entries = append(span.Entries, SalvagedEntry{b.first + uint64(i), e.op, e.data})
			}
		}
		span.Last, next = b.next()-1, b.next()
	}
	last := max(newest(files.images), newest(files.ends).id, max(newest(files.journal).first, newest(files.tips).first, 1)-1)
	if last >= next || !endsWell {
		spans = append(spans, Span{First: next, Last: max(last, next-1), Lost: true})
	}
	return spans, nil
}

// soundBatches returns, in order, every batch of the journal that can be read, and whether nothing follows the last.
func (h shardDir) soundBatches(ctx context.Context, files listing) (batches []batch, endsWell bool, err error) {
	contents := make([][]byte, len(files.journal))
	var reads errgroup.Group
	reads.SetLimit(minReadAhead)
	for i, f := range files.journal {
		reads.Go(func() (err error) {
			if contents[i], err = h.store.Get(ctx, h.path(f.name())); errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, false, err
	}
	// As in a recovery, a file counts only up to where the next takes over, and only if the chain does not pass it by.
	// What a fenced owner wrote beyond that was never acknowledged.
	until, previous := uint64(math.MaxUint64), file{}
	if tip := newest(files.tips); tip.compare(newest(files.journal)) > 0 {
		until = tip.first
	}
	for i, f := range slices.Backward(files.journal) {
		if previous != (file{}) {
			if f.compare(previous) > 0 {
				continue
			} else if f != previous {
				until = min(until, previous.first)
			}
		}
		head, size, err := h.checkHeader(f, contents[i])
		if err != nil {
			head.salt = saltOf(contents[i], f.first)
		}
		found, rest := batchesIn(contents[i][size:], head.salt, until)
		if until == math.MaxUint64 {
			// An object that holds no batch is a fence, which names its region, or else it has been cut short.
			endsWell = (len(found) > 0 || head.region.UID != "") && len(bytes.TrimRight(rest, "\x00")) == 0
		}
		slices.Reverse(found)
		batches, until, previous = append(batches, found...), min(until, f.first), head.previous
	}
	slices.Reverse(batches)
	return batches, endsWell, nil
}

// batchesIn returns the sound batches that end before entry until, and the bytes after the last of them.
func batchesIn(data []byte, salt uint32, until uint64) (batches []batch, rest []byte) {
	rest = data
	for at := bytes.Index(data, []byte(batchMagic)); at >= 0; at = bytes.Index(data, []byte(batchMagic)) {
		b, size := decodeBatch(data[at:], salt)
		data = data[at+max(size, 1):]
		if size > 0 && b.next() <= until {
			batches, rest = append(batches, b), data
		}
	}
	return batches, rest
}

// saltOf works out the salt of a file whose header is damaged from its first batch, which begins with entry first.
func saltOf(data []byte, first uint64) uint32 {
	at := bytes.Index(data, binary.LittleEndian.AppendUint64([]byte(batchMagic), first))
	if at < 0 || len(data) < at+batchPrefixBytes {
		return 0
	}
	return checksum(data[at:at+24]) ^ binary.LittleEndian.Uint32(data[at+24:])
}
