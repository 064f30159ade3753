// Package local carries a gRPC call to a server in the caller's own process without the socket, which costs more
// than most handlers do.
//
// Neither end can tell. The call passes the caller's interceptors and then the server's. Its messages are encoded
// and decoded, so the two ends share no memory, and the handler's context has the call's headers and deadline but none
// of the caller's values. Whatever is out of the ordinary takes the socket, and meets gRPC's own checks there.
//
// The messages and services here are of any type because gRPC's are.
package local

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/workers"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/rpc/rpcserver"
)

// A Server is a registrar that lets its own process call the unary methods that are registered through it.
type Server struct {
	next    grpc.ServiceRegistrar
	methods map[string]method
	// interceptor is the whole chain of the gRPC server, which shows that only to its handlers. So it is nil until
	// a call has come through the socket. That also proves that every method has been registered.
	interceptor atomic.Pointer[grpc.UnaryServerInterceptor]

	// The handlers' contexts are made from life, or from small if the request needs no room of its own.
	life, small context.Context
	hangUp      context.CancelFunc
	workers     workers.Set

	mu      sync.RWMutex
	closed  bool
	running sync.WaitGroup // added to under mu, until closed
}

type method struct {
	service any
	handler grpc.MethodHandler
}

// RegisterService is for before the gRPC server serves.
func (s *Server) RegisterService(desc *grpc.ServiceDesc, service any) {
	noting := *desc
	noting.Methods = slices.Clone(desc.Methods)
	for i, m := range desc.Methods {
		s.methods["/"+desc.ServiceName+"/"+m.MethodName] = method{service, m.Handler}
		noting.Methods[i].Handler = func(service any, ctx context.Context, decode func(any) error, chain grpc.UnaryServerInterceptor) (any, error) {
			if s.interceptor.Load() == nil {
				s.interceptor.Store(new(chain))
			}
			return m.Handler(service, ctx, decode, chain)
		}
	}
	s.next.RegisterService(&noting, service)
}

// HangUp cancels the calls that are running. Later ones take the socket.
func (s *Server) HangUp() { s.hangUp() }

// Drain waits for the handlers that are running. Later calls take the socket.
func (s *Server) Drain() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.running.Wait()
	s.workers.Close()
}

// A call has been let in, and must be run.
type call struct {
	method
	server  *Server
	request []byte
	// ctx is the handler's.
	ctx    context.Context
	cancel context.CancelFunc
}

// accept reports whether a call can do without the socket.
func (s *Server) accept(caller context.Context, name string, request []byte, headers metadata.MD) (call, bool) {
	if s.interceptor.Load() == nil {
		return call{}, false
	}
	m, known := s.methods[name]
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !known || s.closed || s.life.Err() != nil {
		return call{}, false
	}
	s.running.Add(1)
	c := call{method: m, server: s, request: request}
	parent := s.life
	if len(request) <= rpc.MaxBatchedRequestBytes {
		parent = s.small
	}
	if deadline, ok := caller.Deadline(); ok {
		c.ctx, c.cancel = context.WithDeadline(parent, deadline)
	} else {
		c.ctx, c.cancel = context.WithCancel(parent)
	}
	if len(headers) > 0 {
		c.ctx = metadata.NewIncomingContext(c.ctx, headers)
	}
	return c, true
}

// run returns the encoded reply, or the status that gRPC would have sent.
func (c call) run() ([]byte, error) {
	defer c.server.running.Done()
	request := c.request
	reply, err := c.handler(c.service, c.ctx, func(into any) error { return decode(request, into) }, *c.server.interceptor.Load())
	if err != nil {
		sent, ok := status.FromError(err)
		if !ok {
			sent = status.FromContextError(err)
		}
		return nil, sent.Err()
	}
	if tracked, ok := reply.(rpcserver.Tracked); ok {
		defer tracked.Sent()
		reply = tracked.Message
	}
	encoded, err := encode(reply)
	return encoded, status.Convert(err).Err()
}

func encode(from any) ([]byte, error) {
	m, err := rpc.AsMessage(from)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(m)
}

func decode(data []byte, into any) error {
	m, err := rpc.AsMessage(into)
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, m)
}
