package rows

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/method/gaps"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/region"
)

// An image lists chunks of two kinds, which their Meta tells apart:
//
//	meta = 1 layer:uvarint    key -> row, or none for a delete
//	meta = 2                  request id -> receipts
//
// The ranges of the chunks in one layer are disjoint. A higher layer overrides a lower one, and
// nothing else follows from the numbers: two regions that merge just put their lists together.
const (
	kindRows = 1 + iota
	kindRequests

	parallelFetches = 4
)

// files returns the layout as an image lists it.
func (l *layout) files() (files []shard.Chunk) {
	for n, runs := range l.layers {
		for _, r := range runs {
			r.file.Meta = binary.AppendUvarint([]byte{kindRows}, uint64(n))
			files = append(files, r.file)
		}
	}
	for _, p := range l.requests {
		p.file.Meta = []byte{kindRequests}
		files = append(files, p.file)
	}
	return files
}

func decodeMeta(meta []byte) (kind, layer uint64, ok bool) {
	f := fields{rest: string(meta)}
	if kind = f.number(); kind == kindRows {
		layer = f.number()
	}
	return kind, layer, !f.bad && f.rest == "" && (kind == kindRows || kind == kindRequests)
}

// Load replaces the state with an image. It fetches only the chunks that the cache lacks.
func (s *State) Load(ctx context.Context, image shard.Image) error {
	head, err := decodeRegionHeader(image)
	if err != nil {
		return err
	}
	for _, file := range image.Chunks {
		if _, _, ok := decodeMeta(file.Meta); !ok {
			return unreadableImage(image)
		}
	}
	l, err := s.loadLayout(ctx, image.Chunks)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.regionHeader, s.changes = head, changeLog{since: head.clock}
	s.gaps = gaps.Set{} // The image may have rows that were never applied here.
	s.replace(l, newMemtable())
	return nil
}

func (s *State) loadLayout(ctx context.Context, files []shard.Chunk) (*layout, error) {
	runs := make([]run, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for i, file := range files {
		group.Go(func() (err error) {
			r := &runs[i]
			r.file = file
			r.Chunk, err = s.engine.acquire(ctx, file, nil)
			if kind, _, _ := decodeMeta(file.Meta); err == nil && kind == kindRows {
				r.size, err = r.tally(file.Range)
			}
			return err
		})
	}
	err := group.Wait()
	l, layers := newLayout(), map[uint64]layer{}
	for _, r := range runs {
		switch kind, n, _ := decodeMeta(r.file.Meta); {
		case r.Chunk == nil:
		case kind == kindRequests:
			l.addRequests(r.piece)
		case r.size.Stored == 0: // A split gave all its rows to the sibling.
			r.Release()
		default:
			layers[n] = append(layers[n], r)
		}
	}
	for _, n := range slices.Sorted(maps.Keys(layers)) {
		slices.SortFunc(layers[n], func(a, b run) int { return strings.Compare(a.file.Range.Start, b.file.Range.Start) })
		l.push(layers[n])
	}
	if err != nil {
		l.release()
		return nil, err
	}
	l.floor = floorFor(l.requests, s.engine.bounds.RequestBytes)
	return l, nil
}

// addRequests lists each chunk once, over the extent of the ranges that it came with. That must stay
// within the shard that wrote it: a sweep asks only the regions that overlap that shard what they need.
func (l *layout) addRequests(p piece) {
	i := slices.IndexFunc(l.requests, func(q piece) bool { return q.Chunk == p.Chunk })
	if i < 0 {
		l.requests = append(l.requests, p)
		return
	}
	keys, more := &l.requests[i].file.Range, p.file.Range
	keys.Start = min(keys.Start, more.Start)
	if keys.End != "" && (more.End == "" || more.End > keys.End) {
		keys.End = more.End
	}
	p.Release()
}

// Inherit returns the first image of a successor: its predecessors' chunks, cut to its range.
func (*Engine) Inherit(successor region.Range, predecessors []shard.Image) (shard.Contents, error) {
	slices.SortFunc(predecessors, func(a, b shard.Image) int { return strings.Compare(a.Region.Start, b.Region.Start) })
	var parts []region.Range
	for _, image := range predecessors {
		parts = append(parts, image.Region.Range)
	}
	if !tiling.Covers(parts, successor) { // A gap would lose rows, and an overlap would bring back old ones.
		return shard.Contents{}, region.Errorf(region.ErrInvalid, "the predecessors of a region must cover each of its keys once")
	}
	var head regionHeader
	var chunks []shard.Chunk
	latest := map[string]int{} // by name, an index into chunks
	for _, image := range predecessors {
		theirs, err := decodeRegionHeader(image)
		if err != nil {
			return shard.Contents{}, err
		}
		head.absorb(theirs)
		for _, file := range image.Chunks {
			if file.Range = file.Range.Intersect(objectrow.Rows(image.Region.UID, successor)); file.Range.Empty() {
				continue
			}
			// A merge mends a chunk that a split cut in two, if its halves are still in the same layer.
			if i, ok := latest[file.Name]; ok && chunks[i].Range.End == file.Range.Start && bytes.Equal(chunks[i].Meta, file.Meta) {
				chunks[i].Range.End = file.Range.End
				continue
			}
			latest[file.Name] = len(chunks)
			chunks = append(chunks, file)
		}
	}
	return shard.Contents{Chunks: chunks, Extra: head.encode()}, nil
}
