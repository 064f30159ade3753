package rpcserver

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// Tracked is a reply whose handler wants to know when it has left memory. gRPC queues a reply and ends its
// call at once, however far behind the connection is, so the only sign of that is the freeing of its buffer.
type Tracked struct {
	proto.Message
	// Sent must be quick. It is not called for a reply of 1 KiB or less, and may not be if the connection or the call breaks.
	Sent func()
}

// Marshal has gRPC's signature, which is why its message is of any type.
func (countingCodec) Marshal(message any) (mem.BufferSlice, error) {
	reply, tracked := message.(Tracked)
	if !tracked {
		return marshal(message)
	}
	data, err := proto.Marshal(reply.Message) // gRPC's pool would spend 1 MiB on anything past 32 KiB.
	if err != nil {
		return nil, err
	}
	return mem.BufferSlice{mem.NewBuffer(&data, onFree{sent: reply.Sent})}, nil
}

type onFree struct {
	mem.NopBufferPool
	sent func()
}

func (p onFree) Put(*[]byte) { p.sent() }
