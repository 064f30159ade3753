package grpckit

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// NewStream implements [grpc.ClientConnInterface]. Unless ctx has a key, the stream opens at its first request.
// If the key's region moves, the stream ends with [region.ErrUnknownOutcome]: open another.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	s := &clientStream{ctx: ctx, opened: make(chan struct{})}
	s.dial = func(key string) error {
		return c.route(metadata.AppendToOutgoingContext(ctx, admitHeader, "1"), key, false, func(ctx context.Context, owner *grpc.ClientConn) (bool, error) {
			ctx, cancel := context.WithCancel(ctx)
			late := time.AfterFunc(c.timeout, cancel)
			stream, err := owner.NewStream(ctx, desc, method, append(slices.Clip(options), grpc.OnFinish(func(error) { cancel() }))...)
			if err == nil {
				err = awaitAdmission(stream)
			}
			if !late.Stop() {
				err = status.Error(codes.DeadlineExceeded, "the stream was not admitted in time")
			}
			s.stream = stream
			return false, err // No request has been sent.
		})
	}
	if _, ok := outgoingKey(ctx, nil); ok {
		return s, s.open(nil)
	}
	return s, nil
}

func awaitAdmission(stream grpc.ClientStream) error {
	if header, err := stream.Header(); header != nil || err != nil {
		return err
	}
	return stream.RecvMsg(&emptypb.Empty{}) // It has ended, and this says why.
}

type clientStream struct {
	ctx     context.Context
	dial    func(key string) error
	opening sync.Once
	opened  chan struct{}
	stream  grpc.ClientStream // These two are set before opened closes.
	err     error
}

func (s *clientStream) open(first any) error {
	s.opening.Do(func() {
		defer close(s.opened)
		s.err = errNoKey
		if key, ok := outgoingKey(s.ctx, first); ok {
			s.err = s.dial(key)
		}
	})
	return s.err
}

func (s *clientStream) await() error {
	select {
	case <-s.opened:
		return s.err
	case <-s.ctx.Done():
		return status.FromContextError(s.ctx.Err()).Err()
	}
}

func (s *clientStream) SendMsg(m any) error {
	if err := s.open(m); err != nil {
		return err
	}
	return s.stream.SendMsg(m)
}

func (s *clientStream) CloseSend() error {
	if err := s.open(nil); err != nil {
		return err
	}
	return s.stream.CloseSend()
}

func (s *clientStream) RecvMsg(m any) error {
	if err := s.await(); err != nil {
		return err
	}
	return Kind(s.stream.RecvMsg(m))
}

func (s *clientStream) Header() (metadata.MD, error) {
	if err := s.await(); err != nil {
		return nil, err
	}
	return s.stream.Header()
}

func (s *clientStream) Trailer() metadata.MD {
	if s.await() != nil {
		return nil
	}
	return s.stream.Trailer()
}

func (s *clientStream) Context() context.Context { return s.ctx }
