// Package grpckit is the gRPC plumbing of a service on package regionserver: a connection that takes each
// call to the owner of its key, and server options that run each call inside Serve.
//
// A call's key is the field "key" of its request, of type string or bytes; for a stream, of its first
// request. [WithKey] gives one to a call that has no such field.
//
// A call that was refused, or never sent, is repeated. One whose outcome is unknown is repeated only if its
// method has the option idempotency_level. A stream is repeated only until a server has admitted it.
package grpckit

import (
	"context"

	"google.golang.org/grpc/metadata"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// KeyHeader is the metadata that carries a call's key. A caller with no [Conn] sends it with each stream,
// and `rootmeta proxy` and gRPC's autosharding can route by it.
const KeyHeader = "rootmeta-key-bin"

// admitHeader asks a server to send a stream's header as soon as it has admitted the stream.
const admitHeader = "rootmeta-admit"

var errNoKey = rpc.Portable(region.Errorf(region.ErrInvalid, `the call has no key: its request needs a field "key", or its metadata %s`, KeyHeader))

// WithKey gives the calls that are made under ctx their key.
func WithKey(ctx context.Context, key string) context.Context {
	md, _ := metadata.FromOutgoingContext(ctx)
	md = metadata.Join(md)
	md.Set(KeyHeader, key)
	return metadata.NewOutgoingContext(ctx, md)
}

// keyOf prefers a request's own key to that of the metadata. Messages are of any type because gRPC's are.
func keyOf(request any, header []string) (key string, ok bool) {
	switch r := request.(type) {
	case interface{ GetKey() string }:
		key, ok = r.GetKey(), true
	case interface{ GetKey() []byte }:
		key, ok = string(r.GetKey()), true
	}
	if key == "" && len(header) == 1 {
		return header[0], true
	}
	return key, ok
}

// Kind returns an error from any gRPC call so that [errors.Is] knows its kind, if it has one of package
// region's. It is still the status that it was. A [Conn]'s errors are so already.
func Kind(err error) error { return rpc.Restore(err) }

// Status returns an error so that its kind survives being returned from a gRPC handler. The server options do that for
// every handler.
func Status(err error) error {
	if rpc.HasKind(err) {
		return rpc.Portable(err)
	}
	return err
}
