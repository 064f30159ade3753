package autoshard

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxBoundaryBytes = 512 // the protocol's
	// maxSlices is ours: each change sends every slice to every caller.
	maxSlices   = 100_000
	chunkSlices = 1000
	// After making an assignment, a feed rests this many times as long.
	restFactor = 4
)

// An assignment is a table as the protocol has it, or why there is none.
type assignment struct {
	chunks []*wire.ShardingResponse_Chunk
	err    error
}

func (a *assignment) send(caller *stream, generation int64) error {
	if a.err != nil {
		return a.err
	}
	for _, chunk := range a.chunks {
		if err := caller.Send(&wire.ShardingResponse{Chunk: chunk}); err != nil {
			return err
		}
	}
	return caller.Send(&wire.ShardingResponse{Commit: &wire.ShardingResponse_Commit{Generation: generation}})
}

// A feed keeps the assignment of one table current, until it fails or is stopped.
type feed struct {
	latest  atomic.Pointer[assignment] // nil at first
	changed wait.Signal
	stop    context.CancelFunc
	streams int // under the service's mutex
}

func (f *feed) failed() bool {
	a := f.latest.Load()
	return a != nil && a.err != nil
}

func startFeed(table *client.Table) *feed {
	ctx, cancel := context.WithCancelCause(context.Background())
	f, stale := &feed{stop: func() { cancel(nil) }}, make(chan struct{}, 1)
	go func() { cancel(follow(ctx, table, stale)) }()
	go func() {
		defer f.stop()
		for !f.failed() {
			select {
			case <-stale:
			case <-ctx.Done():
			}
			began := time.Now()
			chunks, err := encode(ctx, table)
			f.latest.Store(&assignment{chunks, cmp.Or(context.Cause(ctx), err)})
			f.changed.Notify()
			_ = wait.Sleep(ctx, restFactor*min(time.Since(began), time.Second)) // The next round sees the same error.
		}
	}()
	return f
}

// follow says when the table's routes have changed, and returns why it no longer can.
func follow(ctx context.Context, table *client.Table, stale chan<- struct{}) error {
	synced, listed := false, 0
	for event, err := range table.Watch(ctx, region.Range{}) {
		switch {
		case err != nil:
			return err
		case event.Kind != client.EventRoute:
			synced, listed = event.Kind == client.EventSynced, 0
		case !synced:
			if listed++; listed > maxSlices {
				return tooLarge(table)
			}
		}
		if synced {
			wait.Wake(stale)
		}
	}
	return region.Errorf(region.ErrNoTable, "%s has been dropped", table.Name())
}

func tooLarge(table *client.Table) error {
	return region.Errorf(region.ErrInvalid, "%s has more than %d regions, which is too many for autosharding: it sends them all at each change", table.Name(), maxSlices)
}

func encode(ctx context.Context, table *client.Table) (chunks []*wire.ShardingResponse_Chunk, _ error) {
	indexes, count := map[string]int32{}, 0
	for r, err := range table.Routes(ctx, region.Range{}) {
		switch {
		case err != nil:
			return nil, err
		case count == maxSlices:
			return nil, tooLarge(table)
		case max(len(r.Start), len(r.End)) > maxBoundaryBytes:
			return nil, region.Errorf(region.ErrInvalid, "%s has a boundary of %d bytes, and autosharding allows %d: merge it away",
				table.Name(), max(len(r.Start), len(r.End)), maxBoundaryBytes)
		case count%chunkSlices == 0:
			chunks = append(chunks, &wire.ShardingResponse_Chunk{})
		}
		chunk, slice := chunks[len(chunks)-1], &wire.ShardingResponse_Slice{Keys: &wire.ShardingResponse_Keys{Start: []byte(r.Start)}}
		if r.End != "" {
			slice.Keys.End = []byte(r.End)
		}
		if owner := r.Server; owner != "" {
			if _, known := indexes[owner]; !known {
				indexes[owner] = int32(len(indexes))
				chunk.Endpoints = append(chunk.Endpoints, &wire.ShardingResponse_Endpoint{Name: owner})
			}
			slice.Owners = []*wire.ShardingResponse_Owner{{Index: indexes[owner]}}
		}
		chunk.Slices, count = append(chunk.Slices, slice), count+1
	}
	return chunks, nil
}
