// Package autoshard serves gRPC's autosharding protocol (gRFC A119), by which a stock gRPC client learns
// who owns each key of a table, and goes straight there. The protocol is experimental.
//
// Each assignment is the whole table. The streams for one table share one watch, and one encoding of it.
package autoshard

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	serviceName = "google.cloud.autosharding.v1.AutoshardingService"
	streamName  = "WatchShardingAssignment"
	// Method is the full name of the one stream.
	Method = "/" + serviceName + "/" + streamName

	// recheckEvery is how soon a stream ends after its caller has lost the right to read the table.
	recheckEvery = 2 * time.Second
)

type stream = grpc.GenericServerStream[wire.ShardingRequest, wire.ShardingResponse]

// Config is what the service borrows from its node.
type Config struct {
	Client *client.Client
	// MayRead says why the caller of ctx may not see a table's routes.
	MayRead func(ctx context.Context, table string) error
	Log     *slog.Logger
}

type service struct {
	Config
	mu    sync.Mutex
	feeds map[string]*feed
}

// Register adds the service.
func Register(server grpc.ServiceRegistrar, config Config) {
	s := &service{Config: config, feeds: map[string]*feed{}}
	server.RegisterService(&grpc.ServiceDesc{ServiceName: serviceName, Streams: []grpc.StreamDesc{{
		StreamName: streamName, ServerStreams: true, ClientStreams: true,
		Handler: func(_ any, raw grpc.ServerStream) error { return s.watch(&stream{ServerStream: raw}) },
	}}}, nil)
}

func (s *service) watch(caller *stream) error {
	ctx := caller.Context()
	first, err := caller.Recv()
	if err != nil {
		return err
	}
	table, generation := catalog.Canonical(first.GetSubscription().GetTarget()), first.GetSubscription().GetLatestGeneration()
	if err := region.CheckTable(table); err != nil {
		return region.Errorf(region.ErrInvalid, "the autosharding target must name a table: %v", err)
	}
	if err := s.MayRead(ctx, table); err != nil {
		return err
	}
	go s.hearVerdicts(caller, table)
	f, leave := s.subscribe(table)
	defer leave()
	for sent := (*assignment)(nil); ; {
		changed := f.changed.Next()
		if a := f.latest.Load(); a != sent {
			// A caller takes only a generation above its last, which may have come from another node.
			generation, sent = max(generation, 0)+1, a
			if err := a.send(caller, generation); err != nil {
				return err
			}
		}
		if err := cmp.Or(wait.For(ctx, changed, recheckEvery), s.MayRead(ctx, table)); err != nil {
			return err
		}
	}
}

// hearVerdicts returns when the stream has ended.
func (s *service) hearVerdicts(caller *stream, table string) {
	for warned := false; ; {
		request, err := caller.Recv()
		if err != nil {
			return
		}
		if v := request.GetVerdict(); v != nil && !v.GetAccepted() && !warned {
			s.Log.Warn("an autosharding client refuses an assignment", "table", table, "error", fmt.Sprintf("%.300s", v.GetError()))
			warned = true
		}
	}
}

func (s *service) subscribe(table string) (f *feed, leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f = s.feeds[table]; f == nil || f.failed() {
		f = startFeed(s.Client.Table(table))
		s.feeds[table] = f
	}
	f.streams++
	return f, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if f.streams--; f.streams == 0 {
			if f.stop(); s.feeds[table] == f {
				delete(s.feeds, table)
			}
		}
	}
}
