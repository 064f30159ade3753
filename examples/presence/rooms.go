package main

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/examples/presence/pb"
	"github.com/rootmeta/rootmeta/regionserver"
	"github.com/rootmeta/rootmeta/regionserver/grpckit"
)

const (
	forgetAfter = 30 * time.Second
	maxVisits   = 100_000 // of one region
	watchEvery  = 100 * time.Millisecond
)

// rooms keeps nothing but memory: members announce themselves again, so a new owner soon knows them all.
type rooms struct {
	pb.UnimplementedPresenceServer
	mu      sync.Mutex
	regions map[uint64]*btree.Map[string, time.Time] // by epoch: when each "room\x00member" was last seen
}

func (r *rooms) Open(_ context.Context, a regionserver.Assignment) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.regions[a.Route.Epoch] = &btree.Map[string, time.Time]{}
	return nil
}

func (r *rooms) Close(_ context.Context, release regionserver.Release) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.regions, release.Route.Epoch)
	return nil
}

// Announce without a member only reads.
func (r *rooms) Announce(ctx context.Context, visit *pb.Visit) (*pb.Members, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	seen, prefix, members := r.regions[grpckit.Route(ctx).Epoch], visit.GetKey()+"\x00", &pb.Members{}
	if visit.GetMember() != "" {
		if seen.Set(prefix+visit.GetMember(), time.Now()); seen.Len() > maxVisits {
			seen.Clear()
		}
	}
	seen.Ascend(prefix, func(entry string, at time.Time) bool {
		name, here := strings.CutPrefix(entry, prefix)
		if here && time.Since(at) < forgetAfter {
			members.Names = append(members.Names, name)
		}
		return here
	})
	return members, nil
}

func (r *rooms) Watch(visit *pb.Visit, stream grpc.ServerStreamingServer[pb.Members]) error {
	for sent := (*pb.Members)(nil); ; {
		members, err := r.Announce(stream.Context(), &pb.Visit{Key: visit.GetKey()})
		if err == nil && (sent == nil || !proto.Equal(members, sent)) {
			sent, err = members, stream.Send(members)
		}
		if err != nil {
			return err
		}
		select {
		case <-time.After(watchEvery):
		case <-stream.Context().Done(): // The caller has left, or the room is moving.
			return stream.Context().Err()
		}
	}
}
