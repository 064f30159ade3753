package regionserver

import (
	"context"
	"fmt"
	"path"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	testLease          = member.DefaultSessionTimeout / 4
	testHandlerTimeout = 10 * time.Second
)

// A fakeCluster stands in for the master and every other node, in place of the network.
type fakeCluster struct {
	mu        sync.Mutex
	fault     func(ctx context.Context, address, method string) error // may delay or fail a call
	nonces    []uint64                                                // a start code is a position here, from 1
	dead      map[uint64]bool
	forgotten map[uint64]bool
	queue     []*wire.Command
	sequence  uint64
	news      chan struct{}
	results   map[uint64]chan *wire.FinishRequest
	report    *wire.Report
	maxRates  map[string]float64
	handing   bool // Leave is not done yet
	left      bool
}

func newFakeCluster() *fakeCluster {
	return &fakeCluster{dead: map[uint64]bool{}, forgotten: map[uint64]bool{}, news: make(chan struct{}, 1), results: map[uint64]chan *wire.FinishRequest{}}
}

func (f *fakeCluster) config() Config {
	return Config{
		Cluster: "node1:1", Group: "docs", Endpoint: "me:1", HandlerTimeout: testHandlerTimeout,
		DialOptions: []grpc.DialOption{grpc.WithUnaryInterceptor(f.intercept)},
	}
}

func (f *fakeCluster) with(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// cut makes the named calls fail, and all others work.
func (f *fakeCluster) cut(methods ...string) {
	f.with(func() {
		f.fault = func(_ context.Context, _, method string) error {
			if slices.Contains(methods, method) {
				return status.Error(codes.Unavailable, "cut off")
			}
			return nil
		}
	})
}

func (f *fakeCluster) cutMaster() { f.cut("Join", "Poll", "Finish", "Leave") }

func (f *fakeCluster) intercept(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
	f.mu.Lock()
	fault := f.fault
	f.mu.Unlock()
	if fault != nil {
		if err := fault(ctx, path.Base(cc.Target()), path.Base(method)); err != nil {
			return err
		}
	}
	answer, err := f.answer(request)
	if poll, ok := answer.(*wire.PollResponse); ok && len(poll.GetCommands()) == 0 {
		select {
		case <-f.news:
		case <-time.After(500 * time.Millisecond):
		case <-ctx.Done():
		}
		answer, err = f.answer(request)
	}
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	if err == nil {
		proto.Merge(reply.(proto.Message), answer)
	}
	return rpc.Portable(err)
}

func (f *fakeCluster) answer(request any) (proto.Message, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m, ok := request.(interface{ GetIncarnation() *wire.Incarnation }); ok && f.forgotten[m.GetIncarnation().GetStartCode()] {
		return nil, region.Errorf(region.ErrConflict, "unknown incarnation")
	}
	switch m := request.(type) {
	case *wire.ClusterRequest:
		return &wire.ClusterResponse{Master: "master:1", Masters: []string{"master:1"}, RegionServers: []string{"node1:1", "node2:1"}}, nil
	case *wire.Incarnation:
		return &wire.LeaseResponse{Dead: f.dead[m.GetStartCode()]}, nil
	case *wire.JoinRequest:
		if !slices.Contains(f.nonces, m.GetNonce()) {
			f.nonces, f.queue = append(f.nonces, m.GetNonce()), nil
		}
		return &wire.JoinResponse{StartCode: uint64(slices.Index(f.nonces, m.GetNonce()) + 1)}, nil
	case *wire.PollRequest:
		f.report = m.GetReport()
		if len(f.queue) == 0 || rpc.CompareMarks(f.queue[len(f.queue)-1].GetMark(), m.GetAdmitted()) <= 0 {
			return &wire.PollResponse{MaxRates: f.maxRates}, nil
		}
		return &wire.PollResponse{Commands: f.queue}, nil // With the old ones, which the server must ignore.
	case *wire.FinishRequest:
		f.results[m.GetMark().GetSequence()] <- m
		return &wire.FinishResponse{}, nil
	case *wire.LeaveRequest:
		f.left = m.GetClosed()
		return &wire.LeaveResponse{Done: !f.handing}, nil
	}
	return nil, fmt.Errorf("unexpected %T", request)
}

// send queues a command, and returns where its result will arrive.
func (f *fakeCluster) send(c *wire.Command) <-chan *wire.FinishRequest {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sequence++
	c.Mark = &wire.Mark{Term: 1, Sequence: f.sequence}
	f.queue, f.results[f.sequence] = append(f.queue, c), make(chan *wire.FinishRequest, 1)
	select {
	case f.news <- struct{}{}:
	default:
	}
	return f.results[f.sequence]
}

func (f *fakeCluster) open(routes ...region.Route) <-chan *wire.FinishRequest {
	return f.succeed(nil, routes...)
}

func (f *fakeCluster) succeed(predecessors []region.Route, routes ...region.Route) <-chan *wire.FinishRequest {
	return f.send(&wire.Command{Command: &wire.Command_Open{Open: &wire.Open{Routes: rpc.Pack(routes), Predecessors: rpc.Pack(predecessors)}}})
}

func (f *fakeCluster) close(reason wire.Close_Reason, routes ...region.Route) <-chan *wire.FinishRequest {
	return f.send(&wire.Command{Command: &wire.Command_Close{Close: &wire.Close{Routes: rpc.Pack(routes), Reason: reason}}})
}

func (f *fakeCluster) lastReport() (report *wire.Report) {
	f.with(func() { report = f.report })
	return report
}

func route(start, end string, epoch uint64) region.Route {
	return region.Route{
		Region: region.Region{Table: "t", UID: "u", Range: region.Range{Start: start, End: end}, ID: epoch},
		Group:  "docs", Server: "me:1", Endpoint: "me:1", StartCode: 1, Epoch: epoch,
	}
}

// evenRoutes returns n regions that follow one another.
func evenRoutes(n int) []region.Route {
	routes := make([]region.Route, n)
	for i := range routes {
		routes[i] = route(fmt.Sprintf("key-%012d", i), fmt.Sprintf("key-%012d", i+1), uint64(i+1))
	}
	return routes
}

// A recorder is a Handler that writes down its calls, and runs a hook in each.
type recorder struct {
	mu      sync.Mutex
	calls   []string
	onOpen  func(context.Context, Assignment) error
	onClose func(context.Context, Release) error
	size    func(region.Route) Size
}

func (r *recorder) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, fmt.Sprintf(format, args...))
}

func (r *recorder) take() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	calls := r.calls
	r.calls = nil
	return calls
}

func (r *recorder) Open(ctx context.Context, a Assignment) error {
	r.note("open %d", a.Route.Epoch)
	if r.onOpen != nil {
		return r.onOpen(ctx, a)
	}
	return nil
}

func (r *recorder) Close(ctx context.Context, release Release) error {
	r.note("close %d %v", release.Route.Epoch, release.Reason)
	if r.onClose != nil {
		return r.onClose(ctx, release)
	}
	return nil
}

func (r *recorder) Prepare(_ context.Context, current region.Route, retiring bool) error {
	r.note("prepare %d %v", current.Epoch, retiring)
	return nil
}

func (r *recorder) Measure(_ context.Context, route region.Route) (Size, error) {
	if r.size == nil {
		return Size{}, nil
	}
	r.note("measure %d", route.Epoch)
	return r.size(route), nil
}

// A scene is a server that has joined a fake cluster, on a fake clock.
type scene struct {
	*testing.T
	*fakeCluster
	handler *recorder
	server  *Server
}

func play(t *testing.T, script func(*scene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, fakeCluster: newFakeCluster(), handler: &recorder{}}
		var err error
		if s.server, err = Join(t.Context(), s.config(), s.handler); err != nil {
			t.Fatal(err)
		}
		defer func() { _ = s.server.Shutdown(t.Context()) }()
		script(s)
	})
}

// succeeds waits for a command, all of which must work.
func (s *scene) succeeds(result <-chan *wire.FinishRequest) *wire.FinishRequest {
	s.Helper()
	m := <-result
	if len(m.GetFailures()) > 0 {
		s.Fatalf("the command failed: %v", m.GetFailures())
	}
	return m
}

// pending checks that a command has gone as far as it can without ending.
func (s *scene) pending(result <-chan *wire.FinishRequest) {
	s.Helper()
	synctest.Wait()
	if len(result) > 0 {
		s.Fatalf("the command has ended too soon: %v", <-result)
	}
}

// called checks the Handler's calls since it was last used.
func (s *scene) called(want ...string) {
	s.Helper()
	synctest.Wait()
	if diff := cmp.Diff(want, s.handler.take()); diff != "" {
		s.Fatalf("calls of the handler (-want +got):\n%s", diff)
	}
}

func nothing(context.Context, region.Route) error { return nil }

func (s *scene) serve(key string) error { return s.server.Serve(s.Context(), "t", key, nothing) }

// answers checks the kind of error with which a key is served, as it arrives after crossing gRPC.
func (s *scene) answers(key string, want error) {
	s.Helper()
	err := s.serve(key)
	if got := rpc.Recover(status.Convert(err).Err()); (got == nil) != (want == nil) || rpc.KindName(got) != rpc.KindName(want) {
		s.Fatalf("Serve(%q) = %v, want %v", key, err, want)
	}
}

// occupy starts a call that runs until finish, which returns its error.
func (s *scene) occupy(key string) (finish func() error) {
	release, result := make(chan struct{}), make(chan error)
	go func() {
		result <- s.server.Serve(s.Context(), "t", key, func(context.Context, region.Route) error {
			<-release
			return nil
		})
	}()
	synctest.Wait()
	return func() error {
		close(release)
		return <-result
	}
}
