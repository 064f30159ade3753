package rowstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/rowstore/chunk"
	"github.com/rootmeta/rootmeta/internal/shard"
	"github.com/rootmeta/rootmeta/region"
)

// An image lists chunks of three kinds, which their Meta tells apart. Their records are:
//
//	kindRows      key -> row                         the ranges of these are disjoint
//	kindRequests  request id -> receipts
//	kindDelta     'q' request id -> receipts         a memtable, as a retiring region left it
//	              'r' key -> hides:uvarint row       overrides kindRows; no row is a delete
const (
	kindRows     = "rows"
	kindRequests = "requests"
	kindDelta    = "delta"

	deltaRequest = "q"
	deltaRow     = "r"

	parallelFetches = 4
)

// Load replaces the state with an image. It fetches only the chunks that the cache lacks.
func (s *state) Load(ctx context.Context, image shard.Image) error {
	led, err := decodeLedger(image)
	if err != nil {
		return err
	}
	var cached, deltas []shard.Chunk
	for _, file := range image.Chunks {
		switch string(file.Meta) {
		case kindRows, kindRequests:
			cached = append(cached, file)
		case kindDelta:
			deltas = append(deltas, file)
		default:
			return unreadableImage(image)
		}
	}
	l, err := s.loadLayout(ctx, cached)
	if err != nil {
		return err
	}
	var size chunk.Tally
	for _, r := range l.runs {
		size.Rows += r.to.Rows - r.from.Rows
		size.Bytes += r.bytes()
	}
	recent := newMemtable()
	for _, file := range deltas {
		if err := s.loadDelta(ctx, file, recent, &size); err != nil {
			l.release()
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger, s.size, s.changes = led, size, changeLog{since: led.clock}
	s.replace(l, recent)
	return nil
}

func (s *state) loadLayout(ctx context.Context, files []shard.Chunk) (*layout, error) {
	pieces := make([]piece, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for i, file := range files {
		group.Go(func() (err error) {
			pieces[i].file = file
			pieces[i].Chunk, err = s.host.cache.Acquire(ctx, file.Name, func() ([]byte, error) {
				return shard.ReadChunk(ctx, s.host.config.Store, file)
			})
			return err
		})
	}
	err := group.Wait()
	l := newLayout()
	for _, p := range pieces {
		switch {
		case p.Chunk == nil:
		case string(p.file.Meta) == kindRows:
			r, runErr := newRun(p)
			l.runs, err = append(l.runs, r), cmp.Or(err, runErr)
		default:
			l.addRequests(p)
		}
	}
	if err != nil {
		l.release()
		return nil, err
	}
	slices.SortFunc(l.runs, func(a, b run) int { return strings.Compare(a.file.Range.Start, b.file.Range.Start) })
	l.floor = floorFor(l.requests, s.host.bounds.requestBytes)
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

func (s *state) loadDelta(ctx context.Context, file shard.Chunk, into *memtable, size *chunk.Tally) error {
	data, err := shard.ReadChunk(ctx, s.host.config.Store, file)
	if err != nil {
		return err
	}
	if err := readDelta(data, file.Range, into, size); err != nil {
		return region.Errorf(region.ErrDamaged, "chunk %s is damaged: %v", region.Escape(file.Name), err)
	}
	return nil
}

func readDelta(data []byte, keys region.Range, into *memtable, size *chunk.Tally) error {
	return chunk.Walk(data, func(key, value string) error {
		if id, ok := strings.CutPrefix(key, deltaRequest); ok {
			into.remember(id, value)
			return nil
		}
		key, isRow := strings.CutPrefix(key, deltaRow)
		hides, stored, ok := chunk.Uvarint(value)
		if !isRow || !ok || key == "" {
			return errors.New("a record is neither a row nor a request")
		}
		if keys.Contains(key) {
			into.set(key, stored, int64(hides))
			resize(size, int64(hides), storedBytes(key, stored))
		}
		return nil
	})
}

// inherit returns the first image of a successor: its predecessors' chunks, cut to its range.
func inherit(successor region.Range, predecessors []shard.Image) (shard.Contents, error) {
	slices.SortFunc(predecessors, func(a, b shard.Image) int { return strings.Compare(a.Region.Start, b.Region.Start) })
	if !covers(predecessors, successor) {
		return shard.Contents{}, region.Errorf(region.ErrInvalid, "the predecessors of a region must cover each of its keys once")
	}
	var led ledger
	var chunks []shard.Chunk
	latest := map[string]int{} // by name, an index into chunks
	for _, image := range predecessors {
		theirs, err := decodeLedger(image)
		if err != nil {
			return shard.Contents{}, err
		}
		led.absorb(theirs)
		for _, file := range image.Chunks {
			if file.Range = file.Range.Intersect(successor); file.Range.Empty() {
				continue
			}
			// A merge mends a chunk that a split cut in two.
			if i, ok := latest[file.Name]; ok && chunks[i].Range.End == file.Range.Start {
				chunks[i].Range.End = file.Range.End
				continue
			}
			latest[file.Name] = len(chunks)
			chunks = append(chunks, file)
		}
	}
	return shard.Contents{Chunks: chunks, Extra: led.encode()}, nil
}

// covers reports whether each key is in just one of the images, which are in order. A gap would
// lose rows, and an overlap would bring back old ones.
func covers(images []shard.Image, keys region.Range) bool {
	reached := keys.Start
	for i, image := range images {
		part := image.Region.Intersect(keys)
		if part.Empty() || part.Start != reached || i > 0 && reached == "" {
			return false
		}
		reached = part.End
	}
	return reached == keys.End
}
