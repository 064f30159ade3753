package rowstore

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/tidwall/btree"

	"github.com/rootmeta/rootmeta/internal/rowstore/chunk"
	"github.com/rootmeta/rootmeta/internal/shard"
	"github.com/rootmeta/rootmeta/region"
)

// deltaChunks is how many chunks' worth one file of a delta holds: writers are waiting, and every
// file costs a durable write.
const deltaChunks = 8

// A snapshot is a state as a checkpoint found it. It is a [shard.Snapshot].
type snapshot struct {
	state    *state
	view     *View // nil if the state was closed
	requests *btree.Map[string, string]

	put  func(context.Context, []byte) (shard.Chunk, error)
	next *layout // what a full checkpoint is making
}

// Snapshot begins a checkpoint.
func (s *state) Snapshot() shard.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running, s.newer = &snapshot{state: s, view: s.view(), requests: s.recent.requests.Copy()}, newMemtable()
	return s.running
}

// Write stores the chunks that the image needs and the store lacks.
func (c *snapshot) Write(ctx context.Context, put func(context.Context, []byte) (shard.Chunk, error), quick bool) (shard.Contents, error) {
	if c.view == nil {
		return shard.Contents{}, errClosed(c.state.region)
	}
	c.put = put
	l, contents := c.view.layout, shard.Contents{Extra: c.view.encode()}
	var err error
	if quick {
		contents.Chunks, err = c.writeDelta(ctx)
	} else {
		l = newLayout()
		c.next = l
		if err = c.writeRows(ctx); err == nil {
			err = c.writeRequests(ctx)
		}
	}
	for _, r := range l.runs {
		contents.Chunks = append(contents.Chunks, r.file)
	}
	for _, p := range l.requests {
		contents.Chunks = append(contents.Chunks, p.file)
	}
	return contents, err
}

// Done moves readers on to the new chunks, and frees the memory that they stand in for.
func (c *snapshot) Done(committed bool) {
	s := c.state
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == c { // Otherwise the state has been loaded again, or closed.
		if committed && c.next != nil {
			s.replace(c.next, s.newer)
			c.next = nil
		}
		s.running, s.newer = nil, nil
	}
	if c.next != nil {
		c.next.release()
	}
	if c.view != nil {
		c.view.release()
	}
}

// writeDelta writes the memtable as it is. The work does not depend on the size of the region.
func (c *snapshot) writeDelta(ctx context.Context) (files []shard.Chunk, err error) {
	var builder chunk.Builder
	flush := func() {
		var file shard.Chunk
		file, err = c.put(ctx, builder.Finish())
		file.Range, file.Meta = c.state.region.Range, []byte(kindDelta)
		files = append(files, file)
	}
	add := func(key, value string) bool {
		if builder.Add(key, value); int64(builder.Len()) >= deltaChunks*c.state.host.bounds.chunkBytes {
			flush()
		}
		return err == nil
	}
	c.requests.Ascend(c.view.floor, func(id, receipts string) bool { return add(deltaRequest+id, receipts) })
	c.view.recent.Scan(func(key string, w written) bool {
		return err == nil && add(deltaRow+key, string(binary.AppendUvarint(nil, uint64(w.hides)))+w.stored)
	})
	if err == nil && builder.Len() > 0 {
		flush()
	}
	return files, err
}

// writeRows keeps the runs that no write has touched, and rewrites each stretch of the others.
func (c *snapshot) writeRows(ctx context.Context) error {
	runs := c.view.layout.runs
	if len(runs) == 0 {
		return c.rewrite(ctx, region.Range{}, 0)
	}
	// Each run answers for the keys up to the next, and the first for those before it too.
	reach := func(from, to int) (keys region.Range) {
		if from > 0 {
			keys.Start = runs[from].file.Range.Start
		}
		if to < len(runs) {
			keys.End = runs[to].file.Range.Start
		}
		return keys
	}
	touched := make([]bool, len(runs))
	for i := range runs {
		c.view.scanRecent(reach(i, i+1), false, func(string, written) bool {
			touched[i] = true
			return false
		})
	}
	// A scrap left by a split or by deletes goes with its neighbour, so that scraps do not pile up.
	stale := func(i int) bool {
		scrap := runs[i].bytes() < c.state.host.bounds.chunkBytes/4
		return touched[i] || scrap && (i > 0 && touched[i-1] || i+1 < len(runs) && touched[i+1])
	}
	for i := 0; i < len(runs); {
		if !stale(i) {
			runs[i].Retain()
			c.next.runs = append(c.next.runs, runs[i])
			i++
			continue
		}
		from, bytes := i, int64(0)
		for ; i < len(runs) && stale(i); i++ {
			bytes += runs[i].bytes()
		}
		if err := c.rewrite(ctx, reach(from, i), bytes); err != nil {
			return err
		}
	}
	return nil
}

// rewrite writes the rows within keys, of which the old chunks hold bytes, as chunks of even size.
func (c *snapshot) rewrite(ctx context.Context, keys region.Range, bytes int64) error {
	c.view.scanRecent(keys, false, func(key string, w written) bool {
		bytes += w.growth(key)
		return true
	})
	ideal := c.state.host.bounds.chunkBytes
	each := bytes/max(1, (bytes+ideal/2)/ideal) + 1
	var builder chunk.Builder
	var filled int64
	var err error
	flush := func() {
		var p piece
		if p, err = c.store(ctx, kindRows, builder.Finish()); err == nil {
			p.file.Range = region.Range{Start: p.First(), End: p.Last + "\x00"}.Intersect(c.state.region.Range)
			c.next.runs = append(c.next.runs, run{piece: p, to: p.Total})
		}
		filled = 0
	}
	scanErr := c.view.scan(keys, false, func(key, stored string) bool {
		builder.Grow(int(each))
		builder.Add(key, stored)
		if filled += storedBytes(key, stored); filled >= each {
			flush()
		}
		return err == nil
	})
	if err == nil && scanErr == nil && filled > 0 {
		flush()
	}
	return cmp.Or(err, scanErr)
}

// writeRequests adds the new requests as a chunk, and drops the chunks that are all forgotten.
// Smaller chunks are folded into the new one, so there are few however often checkpoints come.
func (c *snapshot) writeRequests(ctx context.Context) error {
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
	all, bytes, ideal := &memtable{requests: c.requests}, int64(0), c.state.host.bounds.chunkBytes
	c.requests.Scan(func(id, receipts string) bool {
		bytes += int64(len(id) + len(receipts))
		return true
	})
	for _, p := range older {
		if p.bytes > 2*bytes || p.bytes > ideal/2 {
			p.Retain()
			c.next.requests = append(c.next.requests, p.piece)
			continue
		}
		bytes += p.bytes
		cursor := p.Seek(c.view.floor)
		for id, receipts, ok := cursor.Next(); ok; id, receipts, ok = cursor.Next() {
			all.remember(id, receipts)
		}
		if err := cursor.Err(); err != nil {
			return err
		}
	}
	var builder chunk.Builder
	var err error
	last, _, _ := c.requests.Max()
	c.requests.Ascend(c.view.floor, func(id, receipts string) bool {
		if builder.Add(id, receipts); id == last || int64(builder.Len()) >= 2*ideal {
			var p piece
			if p, err = c.store(ctx, kindRequests, builder.Finish()); err == nil {
				c.next.requests = append(c.next.requests, p)
			}
		}
		return err == nil
	})
	c.next.floor = floorFor(c.next.requests, c.state.host.bounds.requestBytes)
	return err
}

// store writes a chunk to the store and to the cache.
func (c *snapshot) store(ctx context.Context, kind string, data []byte) (p piece, err error) {
	if p.file, err = c.put(ctx, data); err != nil {
		return piece{}, err
	}
	p.file.Range, p.file.Meta = c.state.region.Range, []byte(kind)
	p.Chunk, err = c.state.host.cache.Acquire(ctx, p.file.Name, func() ([]byte, error) { return data, nil })
	return p, err
}
