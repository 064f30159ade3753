package shard

import (
	"context"

	"github.com/rootmeta/rootmeta/region"
)

// An Op is the type of a journal entry. Those from 1 to 127 are the State's.
type Op uint8

const (
	// opRetire ends a journal. The shard's last image is at the journal id before it.
	opRetire Op = 128 + iota
	// opSkip uses up a journal id whose image name is taken.
	opSkip
)

// A Chunk is one immutable file of an image. It may lie in a predecessor's directory.
type Chunk struct {
	// Name is the file's name in the store. No name is ever used twice.
	Name string
	// Range is the keys of the file that count. The State sets it.
	Range    region.Range
	Bytes    int64
	Checksum uint32
	// Meta is the State's.
	Meta []byte
}

// Contents is a State as it is stored. The zero Contents is the empty state.
type Contents struct {
	Chunks []Chunk
	// Extra is the State's.
	Extra []byte
}

// An Image is a shard's state after the journal entry ID.
type Image struct {
	Region region.Region
	ID     uint64
	Contents
}

// A State is what a shard keeps durable; R is the result of one entry.
// The shard calls its methods one at a time.
type State[R any] interface {
	// Load replaces everything. It fetches chunks with [ReadChunk]. If it returns
	// [region.ErrDamaged], recovery tries the image before.
	Load(context.Context, Image) error
	// Apply must be deterministic. It is called in journal order, and for an owner only once the
	// entry is durable. It may keep data. An error fails the shard.
	Apply(op Op, data []byte) (R, error)
	// Snapshot holds up writers, so it should take constant time.
	Snapshot() Snapshot
}

// A Batched state is told which entries came in one batch, so that it can show them to readers at once.
type Batched interface {
	BeginBatch()
	// EndBatch is called before any of them is answered.
	EndBatch()
}

// An Incremental state has snapshots that name chunks of the image before.
type Incremental interface {
	// WriteAfresh has the next snapshot that is committed, and is not quick, name only new chunks.
	// It may be called at any time.
	WriteAfresh()
}

// A Snapshot is a State between two entries.
type Snapshot interface {
	// Write runs while Apply goes on. It stores new chunks with put, which is safe for concurrent
	// use, and may also name chunks of the image that was last loaded or committed.
	// With quick, writers are waiting for it, and it should do the least that it can.
	Write(ctx context.Context, put func(ctx context.Context, data []byte) (Chunk, error), quick bool) (Contents, error)
	// Done is always called, once. It says whether what Write returned is now the shard's image.
	Done(committed bool)
}
