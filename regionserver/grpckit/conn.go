package grpckit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/region"
)

const defaultAttemptTimeout = 5 * time.Second

// Config adjusts a [Conn]. Zero values are defaults.
type Config struct {
	// AttemptTimeout bounds one attempt at a call, or at opening a stream. The default is 5 seconds.
	// The client's timeout bounds them all together.
	AttemptTimeout time.Duration
	// DialOptions are added to each connection to a server. With none, it is in plain text.
	DialOptions []grpc.DialOption
}

// A Conn is what a generated client takes. It keeps one connection to each server of a table.
type Conn struct {
	table   *client.Table
	pool    *rpc.Pool
	timeout time.Duration
}

// NewConn returns a connection to whichever servers own the keys of a table. It makes no call.
func NewConn(table *client.Table, config Config) *Conn {
	return &Conn{table, rpc.NewPool(rpc.Credentials{}, config.DialOptions...), cmp.Or(config.AttemptTimeout, defaultAttemptTimeout)}
}

// Close ends the connections to the servers.
func (c *Conn) Close() error { return c.pool.Close() }

func outgoingKey(ctx context.Context, request any) (string, bool) {
	md, _ := metadata.FromOutgoingContext(ctx)
	return keyOf(request, md[KeyHeader])
}

// Invoke implements [grpc.ClientConnInterface].
func (c *Conn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	key, ok := outgoingKey(ctx, request)
	if !ok {
		return errNoKey
	}
	return c.route(ctx, key, idempotent(method), func(ctx context.Context, owner *grpc.ClientConn) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, c.timeout)
		defer cancel()
		var reached peer.Peer // gRPC sets it only once the call has a stream.
		err := owner.Invoke(ctx, method, request, reply, append(slices.Clip(options), grpc.Peer(&reached))...)
		return reached.Addr != nil, err
	})
}

// route makes attempts at the owner of key until one is answered.
func (c *Conn) route(ctx context.Context, key string, repeatable bool, attempt func(context.Context, *grpc.ClientConn) (sent bool, _ error)) error {
	var answer error // It says nothing against the route, so Do is not told of it.
	uncertain := false
	err := c.table.Do(WithKey(ctx, key), key, func(ctx context.Context, route region.Route) error {
		owner, err := c.pool.Bare(route.Server)
		if err != nil {
			return err
		}
		sent, err := attempt(ctx, owner)
		switch code := status.Code(err); {
		case rpc.HasKind(Kind(err)):
			err = Kind(err)
		case code != codes.Unavailable && code != codes.DeadlineExceeded:
		case sent:
			err = region.Errorf(region.ErrUnknownOutcome, "no answer from %s: %v", route.Server, err)
		default:
			err = region.Errorf(region.ErrUnavailable, "cannot reach %s: %v", route.Server, err)
		}
		if errors.Is(err, region.ErrUnknownOutcome) {
			if uncertain = true; repeatable {
				err = rpc.Repeatable(err)
			}
		} else if !session.Transient(err) {
			answer, err = err, nil
		}
		return err
	})
	switch {
	case err == nil:
		return answer
	case uncertain && !errors.Is(err, region.ErrUnknownOutcome):
		err = session.UnknownOutcome(err)
	}
	if ended := ctx.Err(); ended != nil {
		return rpc.WithStatus(err, status.New(status.FromContextError(ended).Code(), err.Error()))
	}
	return Status(err)
}

// idempotent reports whether a method's definition says that it may be repeated.
func idempotent(method string) bool {
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", ".")))
	if found == nil {
		return false
	}
	options, _ := found.Options().(*descriptorpb.MethodOptions)
	return options.GetIdempotencyLevel() != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN
}
