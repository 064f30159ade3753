package rows

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// minVersionSkip is for a region whose versions are already ahead of the cluster's clock.
const minVersionSkip = 1 << 32

// A Builder makes the image of one region outside any server, for a repair. It begins with whatever
// its store holds of the region, and leaves its chunks there.
type Builder struct {
	state *State
	shard *shard.Shard[Result]
	// header keeps out what an earlier master sent, as its mark stays in the image.
	header header
}

// NewBuilder claims a region in a scratch store. Its new chunks are named for epoch.
func NewBuilder(ctx context.Context, scratch store.Store, r region.Region, epoch uint64, m *wire.Mark) (_ *Builder, err error) {
	// A layer that has lost a chunk from under it counts its rows wrongly until it is merged, so there is only one.
	e := NewEngine(scratch, chunk.NewCache(chunk.InMemory(), slog.New(slog.DiscardHandler)), Bounds{Layers: 1})
	b := &Builder{state: e.NewState(r), header: header{mark: markOf(m)}}
	if b.shard, err = shard.Open(ctx, shard.Config{Store: scratch, Region: r}, epoch, b.state); err != nil {
		return nil, errors.Join(err, e.cache.Close())
	}
	b.header.seal = b.state.seal
	return b, nil
}

// Close lets go of the builder's memory.
func (b *Builder) Close() {
	b.shard.Close()
	_ = b.state.engine.cache.Close() // One in memory cannot fail to.
}

// Scan yields the rows within keys.
func (b *Builder) Scan(keys region.Range, yield func(Row) bool) error {
	v := b.state.View()
	defer v.Release()
	return v.Scan(keys, false, yield)
}

// Write carries out a batch.
func (b *Builder) Write(ctx context.Context, batch *Batch) error {
	if err := batch.check(b.state.region); err != nil {
		return err
	}
	result, err := b.shard.Append(ctx, opWrite, b.header.encode(batch))
	for _, o := range result.Outcomes {
		err = cmp.Or(err, rpc.Error(o.Wire(b.state.region.Table, []byte(batch.lowest)).GetError()))
	}
	return cmp.Or(err, result.Refused)
}

// Restore adds rows, in rising order, with the versions that they have.
func (b *Builder) Restore(ctx context.Context, rows []*wire.Row) error {
	batch, err := checkMutations(b.state.region.Table, rpc.Restoring(rows), true)
	if err != nil {
		return err
	}
	return b.Write(ctx, batch)
}

// Replay carries out what it can of an entry that came after lost ones, and returns the keys of the rest.
//
// A plain put or delete means the same whatever came before. A conditional one does not: a lost write may have made
// it fail, or succeed. Nor does the call of an object, which may have built on a lost call, and would leave a state that
// its methods never made.
func (b *Builder) Replay(ctx context.Context, e shard.SalvagedEntry) (leftOut []string, err error) {
	if e.Op != opWrite && e.Op != opCall {
		_, err := b.shard.Append(ctx, e.Op, e.Data)
		return nil, err
	}
	entry := fields{rest: string(e.Data)}
	h := entry.header()
	if e.Op == opCall {
		if object, _ := entry.text(), entry.text(); entry.rest != "" {
			leftOut = []string{object}
		}
		return leftOut, nil
	}
	var plain Batch
	var keys []string
	for entry.rest != "" && !entry.bad {
		from := entry.rest
		if m := entry.mutation(); m.flags&flagIfVersion != 0 {
			leftOut = append(leftOut, m.key)
		} else {
			plain.data, keys = append(plain.data, from[:len(from)-len(entry.rest)]...), append(keys, m.key)
		}
	}
	if entry.bad {
		return nil, b.state.unreadable(e.Op)
	}
	result, err := b.shard.Append(ctx, opWrite, h.encode(&plain))
	for i, key := range keys {
		if err != nil || result.Refused != nil || result.Outcomes[i].verdict() > absent {
			leftOut = append(leftOut, key)
		}
	}
	return leftOut, err
}

// SkipVersions makes every later version higher than any that may have been lost, given one that is
// so unless the region's are ahead of the cluster's clock.
func (b *Builder) SkipVersions(now uint64) {
	s := b.state
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clock >= now {
		now = s.clock + minVersionSkip
	}
	s.clock, s.lastDelete = now, now
}

// Finish returns the region as an image, under a seal or none.
func (b *Builder) Finish(ctx context.Context, seal string) (shard.Contents, error) {
	b.header.seal = seal
	result, err := b.shard.Append(ctx, opSeal, b.header.encode(&Batch{}))
	if err = cmp.Or(err, result.Refused); err == nil {
		_, _, err = b.shard.Checkpoint(ctx)
	}
	if err != nil {
		return shard.Contents{}, err
	}
	image, err := b.shard.Retire(ctx)
	return image.Contents, err
}
