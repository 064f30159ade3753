package master

import (
	"context"
	"fmt"
	"iter"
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

func stateRegion() region.Region { return region.Region{Table: ".MASTER.", UID: "master"} }

// state is the master's [shard.State].
type state struct {
	store store.Store

	mu      sync.Mutex
	values  *btree.Map[string, []byte]
	highest counters
}

func newState(s store.Store) *state { return &state{store: s, values: &btree.Map[string, []byte]{}} }

func (s *state) Load(ctx context.Context, image shard.Image) error {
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

func (s *state) Apply(op shard.Op, data []byte) (struct{}, error) {
	var e wire.StateEdit
	if err := proto.Unmarshal(data, &e); err != nil || op != opEdit {
		return struct{}{}, region.Errorf(region.ErrDamaged, "an entry of type %d is not an edit of the master's state", op)
	}
	s.highest.raise(e.GetCounters())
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

func (s *state) Snapshot() shard.Snapshot { return snapshot{s.frozen(), s.counters()} }

func (s *state) frozen() *btree.Map[string, []byte] {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values.Copy()
}

func (s *state) counters() *wire.Counters { return s.highest.drawn() }

func (s *state) has(key string) bool { return s.get(key, &wire.Flag{}) }

// get reads the value at key into m, and reports whether there is one.
func (s *state) get(key string, m proto.Message) bool {
	s.mu.Lock()
	value, found := s.values.Get(key)
	s.mu.Unlock()
	if found {
		decode(key, value, m)
	}
	return found
}

// records yields, in order, the keys from prefix+from that have the prefix, and their values.
func records[T any, M interface {
	*T
	proto.Message
}](s *state, prefix, from string) iter.Seq2[string, M] {
	return func(yield func(string, M) bool) {
		for key, value := range withPrefix(s.frozen(), prefix, from) {
			m := M(new(T))
			decode(key, value, m)
			if !yield(key, m) {
				return
			}
		}
	}
}

func withPrefix(values *btree.Map[string, []byte], prefix, from string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		values.Ascend(prefix+from, func(key string, value []byte) bool {
			return strings.HasPrefix(key, prefix) && yield(key, value)
		})
	}
}

// decode panics on failure: a master encoded the value, and a checksum has guarded it since.
func decode(key string, value []byte, m proto.Message) {
	if err := proto.Unmarshal(value, m); err != nil {
		panic(fmt.Sprintf("master state %q: %v", key, err))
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
