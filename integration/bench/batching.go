package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const storeDelay = 20 * time.Millisecond

// farStore, like S3, has only whole objects and is far away.
func farStore(ctx context.Context) store.Store {
	return store.WithoutAppend(store.NewMemory().View(func(call store.Call) error {
		if call.Done {
			return nil
		}
		return sleep(ctx, storeDelay)
	}))
}

// batching appends to a real shard on such a store.
func batching(ctx context.Context, t *trial) error {
	var applied tally
	s, err := shard.Open(ctx, shard.Config{Store: farStore(ctx), Region: region.Region{Table: "t", UID: "t", ID: 1}}, 1, &applied)
	if err != nil {
		return err
	}
	defer s.Close()
	entry, each, sent := []byte(rowValue(putValueBytes)), sized(t, 40, 3), 0
	appends := func(n int) side {
		return func() (float64, error) {
			sent += n * each
			return callers(n)(n*each, func(int) error {
				_, err := s.Append(ctx, 1, entry)
				return err
			})
		}
	}
	rates, err := interleave(sized(t, 3, 1), t.profiled("64 callers", appends(manyCallers)), appends(1))
	if err != nil {
		return err
	}
	if int(applied) != sent {
		return fmt.Errorf("%d entries were acknowledged and %d applied", sent, applied)
	}
	t.report(row{fmt.Sprintf("durable writes at %v a store call: 1 region, 64 callers", storeDelay), perSecond, rates[0], rates[1], "1 caller", atLeast(25)})
	return nil
}

// A tally is the least state that a shard can have: it counts entries, and its images are empty.
type tally int

func (*tally) Load(context.Context, shard.Image) error { return nil }
func (t *tally) Snapshot() shard.Snapshot              { return t }
func (*tally) Done(bool)                               {}

func (t *tally) Apply(shard.Op, []byte) (struct{}, error) {
	*t++
	return struct{}{}, nil
}

func (*tally) Write(context.Context, func(context.Context, []byte) (shard.Chunk, error), bool) (shard.Contents, error) {
	return shard.Contents{}, nil
}
