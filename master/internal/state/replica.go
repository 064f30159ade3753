package state

import (
	"context"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const opEdit shard.Op = 1

// Region names the master's shard.
func Region() region.Region { return region.Region{Table: ".MASTER.", UID: "master"} }

// A Replica is the [shard.State] of the master's shard. A standby keeps one up to date, to be ready to [Lead].
type Replica struct {
	store store.Store

	mu      sync.Mutex
	values  *btree.Map[string, []byte]
	highest Counters
}

// NewReplica returns an empty replica, whose images are in a store.
func NewReplica(s store.Store) *Replica {
	return &Replica{store: s, values: &btree.Map[string, []byte]{}}
}

// Load replaces the map by an image.
func (s *Replica) Load(ctx context.Context, image shard.Image) error {
	s.mu.Lock()
	s.values = &btree.Map[string, []byte]{}
	s.mu.Unlock()
	for _, chunk := range image.Chunks {
		data, err := shard.ReadChunk(ctx, s.store, chunk)
		if err == nil {
			_, err = s.Apply(opEdit, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Apply makes one journalled edit.
func (s *Replica) Apply(op shard.Op, data []byte) (struct{}, error) {
	var e wire.StateEdit
	if err := proto.Unmarshal(data, &e); err != nil || op != opEdit {
		return struct{}{}, region.Errorf(region.ErrDamaged, "an entry of type %d is not an edit of the master's state", op)
	}
	s.highest.Raise(e.GetCounters())
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range e.GetDelete() {
		s.values.Delete(string(key))
	}
	for _, prefix := range e.GetDeletePrefix() {
		for key := range withPrefix(s.values.Copy(), string(prefix), "") {
			s.values.Delete(key)
		}
	}
	for _, pair := range e.GetPut() {
		s.values.Set(string(pair.GetKey()), pair.GetValue())
	}
	return struct{}{}, nil
}

// Snapshot freezes the map for a checkpoint.
func (s *Replica) Snapshot() shard.Snapshot { return snapshot{s.frozen(), s.highest.Drawn()} }

func (s *Replica) frozen() *btree.Map[string, []byte] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values.Copy()
}

func (s *Replica) get(key string) (value []byte, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values.Get(key)
}

func withPrefix(values *btree.Map[string, []byte], prefix, from string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		values.Ascend(prefix+from, func(key string, value []byte) bool {
			return strings.HasPrefix(key, prefix) && yield(key, value)
		})
	}
}

type snapshot struct {
	values   *btree.Map[string, []byte]
	counters *wire.Counters
}

func (s snapshot) Write(ctx context.Context, put func(context.Context, []byte) (shard.Chunk, error), _ bool) (shard.Contents, error) {
	whole := &wire.StateEdit{Counters: s.counters}
	for key, value := range withPrefix(s.values, "", "") {
		whole.Put = append(whole.Put, &wire.StateEdit_Pair{Key: []byte(key), Value: value})
	}
	data, err := proto.Marshal(whole)
	if err != nil {
		return shard.Contents{}, err
	}
	chunk, err := put(ctx, data)
	return shard.Contents{Chunks: []shard.Chunk{chunk}}, err
}

func (snapshot) Done(bool) {}

// Image returns the contents of a shard whose state is just what write returns for an empty one, and a store with its chunk.
func Image(ctx context.Context, term uint64, write func(*State) ([]Edit, error)) (shard.Contents, store.Store, error) {
	scratch := store.NewMemory()
	replica := NewReplica(scratch)
	journal, err := shard.Open(ctx, shard.Config{Store: scratch, Region: Region()}, term, replica)
	if err != nil {
		return shard.Contents{}, nil, err
	}
	defer journal.Close()
	ctx, resign := context.WithCancelCause(ctx)
	defer resign(nil)
	s := Lead(ctx, resign, term, replica, journal)
	edits, err := write(s)
	const editsAtOnce = 64
	for some := range slices.Chunk(edits, editsAtOnce) {
		if err == nil && s.Commit(some...) != nil {
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		return shard.Contents{}, nil, err
	}
	image, err := journal.Retire(ctx)
	return image.Contents, scratch, err
}
