package rows

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidwall/btree"
	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

// quickChunks is how many chunks' worth one file holds while writers wait, as each costs a durable write.
const quickChunks = 8

// A chunk of requests is a crumb if crumbsAChunk of them would fit in one.
const crumbsAChunk = 64

// A snapshot is a state as a checkpoint found it. It is a [shard.Snapshot].
type snapshot struct {
	state      *State
	view       *View       // nil if the state was closed
	size       chunk.Tally // of the memtable's rows
	requests   *btree.Map[string, string]
	compaction compaction

	put  func(context.Context, []byte) (shard.Chunk, error)
	next *layout // what the checkpoint is making
}

// A compaction says how much a checkpoint rewrites.
type compaction int

const (
	asDue     compaction = iota // the layers that [layersToKeep] does not
	allLayers                   // so that nothing dead is left
	afresh                      // every chunk, as some are damaged in the store
)

// Compact has the next checkpoint keep nothing dead.
func (s *State) Compact() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.compaction = max(s.compaction, allLayers)
}

// WriteAfresh has the next checkpoint keep no chunk that is in the store.
func (s *State) WriteAfresh() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.compaction = afresh
}

// Waste returns the bytes of what shows, and of what has been overwritten or deleted but is still kept.
func (s *State) Waste() (live, dead int64) {
	if v := s.current.Load(); v != nil {
		return v.size.Bytes, v.size.Stored - v.size.Bytes
	}
	return 0, 0
}

// Snapshot begins a checkpoint.
func (s *State) Snapshot() shard.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = &snapshot{state: s, view: s.View(), size: s.recent.size, requests: s.recent.requests.Copy(), compaction: s.compaction}
	s.newer = newMemtable()
	return s.running
}

// Write stores the chunks that the image needs and the store lacks.
func (c *snapshot) Write(ctx context.Context, put func(context.Context, []byte) (shard.Chunk, error), quick bool) (shard.Contents, error) {
	if c.view == nil {
		return shard.Contents{}, ErrClosing(c.state.region)
	}
	if c.put, c.next = put, newLayout(); quick {
		c.compaction = asDue
	}
	var both errgroup.Group
	if !quick {
		both.SetLimit(1)
	}
	both.Go(func() error { return c.writeRows(ctx, quick) })
	both.Go(func() error { return c.writeRequests(ctx, quick) })
	err := both.Wait()
	return shard.Contents{Chunks: c.next.files(), Extra: c.view.encode()}, err
}

// Done moves readers on to the new chunks, and frees the memory that they stand in for.
func (c *snapshot) Done(committed bool) {
	s := c.state
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == c { // Otherwise the state has been loaded again, or closed.
		if committed && c.next != nil {
			s.changes.shorten()
			s.replace(c.next, s.newer)
			if c.next = nil; s.compaction == c.compaction {
				s.compaction = asDue
			}
		}
		s.running, s.newer = nil, nil
	}
	if c.next != nil {
		c.next.release()
	}
	if c.view != nil {
		c.view.Release()
	}
}

// writeRows makes a new layer of the memtable, and of the newest layers if they are due to be merged.
// A quick checkpoint merges none, so its work does not depend on the size of the region.
func (c *snapshot) writeRows(ctx context.Context, quick bool) error {
	e, layers := c.state.engine, c.view.layout.layers
	keep, chunkBytes := len(layers), quickChunks*e.bounds.ChunkBytes
	if !quick {
		var sizes []chunk.Tally
		for _, l := range layers {
			sizes = append(sizes, l.size())
		}
		chunkBytes = e.bounds.ChunkBytes
		if !region.IsIndex(c.state.region.Table) || !putsOffMerge(sizes, c.size) {
			keep = layersToKeep(sizes, c.size, e.layersAllowed(c.state.region))
		}
	}
	if c.compaction != asDue {
		keep = 0
	}
	for _, l := range layers[:keep] {
		for _, r := range l {
			r.Retain()
		}
		c.next.push(l)
	}
	merged := layers[keep:]
	if keep == 0 && c.hidesAll() {
		merged = nil
	}
	m := merger{stack: stack{merged, c.view.recent}, bottom: keep == 0, afresh: c.compaction == afresh, chunkBytes: chunkBytes}
	m.store = func(data []byte) (piece, error) { return c.store(ctx, data) }
	err := m.write()
	c.next.push(m.made)
	return err
}

// hidesAll reports whether every row that shows is in the memtable, as it is in an index after a restart.
// The layers then need not be read.
func (c *snapshot) hidesAll() bool {
	l, left := c.view.layout, c.view.size.Rows
	// A repair may take a chunk from under a layer, which then counts its rows wrongly. One that hides nothing cannot.
	if len(l.layers) != 1 || l.size.Stored != l.size.Bytes || int64(c.view.recent.Len()) < left {
		return false
	}
	c.view.recent.Scan(func(_ string, w written) bool {
		if deleted := w.stored == ""; !deleted {
			left--
		}
		return true
	})
	return left == 0
}

// writeRequests adds the new requests as a chunk, and drops the chunks that are all forgotten.
// Unless it is quick, it folds smaller chunks into the new one, so there are few however often it comes.
// It folds crumbs even if there are no new requests, since each retirement leaves one.
func (c *snapshot) writeRequests(ctx context.Context, quick bool) error {
	type remembered struct {
		piece
		bytes int64
	}
	var older []remembered
	for _, p := range c.view.layout.requests {
		gone, err := p.Below(c.view.floor)
		if err != nil {
			return err
		}
		if gone != p.Total {
			older = append(older, remembered{p, p.Total.Bytes - gone.Bytes})
		}
	}
	slices.SortStableFunc(older, func(a, b remembered) int { return cmp.Compare(a.bytes, b.bytes) })
	newest, _, _ := c.requests.Max()
	all, bytes, ideal := &memtable{requests: c.requests, newest: newest}, int64(0), c.state.engine.bounds.ChunkBytes
	c.requests.Scan(func(id, receipts string) bool {
		bytes += int64(len(id) + len(receipts))
		return true
	})
	for _, p := range older {
		if c.compaction != afresh && (quick || p.bytes > max(2*bytes, ideal/crumbsAChunk) || p.bytes > ideal/2) {
			p.Retain()
			c.next.requests = append(c.next.requests, p.piece)
			continue
		}
		bytes += p.bytes
		cursor := p.Seek(c.view.floor)
		for r, ok := cursor.Next(); ok; r, ok = cursor.Next() {
			all.remember(r.Key, r.Value)
		}
		if err := cursor.Err(); err != nil {
			return err
		}
	}
	var builder chunk.Builder
	var err error
	last, _, _ := c.requests.Max()
	c.requests.Ascend(c.view.floor, func(id, receipts string) bool {
		if builder.Add(chunk.Record{Key: id, Value: receipts}); id == last || int64(builder.Len()) >= 2*ideal {
			var p piece
			if p, err = c.store(ctx, builder.Finish()); err == nil {
				c.next.requests = append(c.next.requests, p)
			}
		}
		return err == nil
	})
	c.next.floor = floorFor(c.next.requests, c.state.engine.bounds.RequestBytes)
	return err
}

// Untidy reports whether checkpoints that merge nothing, such as those of retirements, have left too much behind.
func (s *State) Untidy() bool {
	l, crumbs := s.current.Load().layout, 0
	for _, p := range l.requests {
		if p.Total.Bytes <= s.engine.bounds.ChunkBytes/crumbsAChunk {
			crumbs++
		}
	}
	return len(l.layers) >= 2*s.engine.layersAllowed(s.region) || crumbs >= 2*maxLayers
}

// store writes a chunk to the store and to the cache.
func (c *snapshot) store(ctx context.Context, data []byte) (p piece, err error) {
	if p.file, err = c.put(ctx, data); err != nil {
		return piece{}, err
	}
	p.file.Range = rowsOf(c.state.region)
	p.Chunk, err = c.state.engine.acquire(ctx, p.file, data)
	return p, err
}
