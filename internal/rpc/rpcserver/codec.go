package rpcserver

import (
	"fmt"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rootmeta/rootmeta/internal/rpc"
)

// A limit on a request's bytes does not bound its memory: an empty message is two bytes on the wire
// and over a hundred once decoded. So a large request's parts are counted first.
const (
	maxNestedMessages = 1 << 20
	maxValues         = 10_000_000

	// No message takes less than two bytes, so a request of this size cannot pass either limit.
	uncountedBytes = 2 * maxNestedMessages
)

// A countingCodec does what gRPC's own does, but for those limits. It takes nothing from gRPC's registry, in which a
// program may have replaced "proto". Its methods have gRPC's signatures, which is why their messages are of any type.
type countingCodec struct{}

func (countingCodec) Name() string { return "proto" }

func marshal(from any) (mem.BufferSlice, error) {
	m, err := rpc.AsMessage(from)
	if err != nil {
		return nil, err
	}
	size, sized := proto.Size(m), proto.MarshalOptions{UseCachedSize: true}
	if mem.IsBelowBufferPoolingThreshold(size) {
		data, err := sized.Marshal(m)
		return mem.BufferSlice{mem.SliceBuffer(data)}, err
	}
	pool := mem.DefaultBufferPool()
	data := pool.Get(size)
	if *data, err = sized.MarshalAppend((*data)[:0], m); err != nil {
		return nil, err
	}
	return mem.BufferSlice{mem.NewBuffer(data, pool)}, nil
}

func (countingCodec) Unmarshal(data mem.BufferSlice, into any) error {
	m, err := rpc.AsMessage(into)
	if err != nil {
		return err
	}
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	if whole.Len() > uncountedBytes {
		if err := new(parts).count(whole.ReadOnlyData(), m.ProtoReflect().Descriptor()); err != nil {
			return err
		}
	}
	return proto.Unmarshal(whole.ReadOnlyData(), m)
}

type parts struct{ messages, values int }

// count stops at malformed bytes, as decoding will. No request's type contains itself, which bounds the recursion.
func (p *parts) count(data []byte, of protoreflect.MessageDescriptor) error {
	for fields := of.Fields(); len(data) > 0; {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil
		}
		_, _, tagBytes := protowire.ConsumeTag(data)
		value := data[tagBytes:size]
		data = data[size:]
		switch field := fields.ByNumber(number); {
		case field == nil:
		case field.Message() != nil && kind == protowire.BytesType:
			p.messages++
			nested, _ := protowire.ConsumeBytes(value)
			if err := p.count(nested, field.Message()); err != nil {
				return err
			}
		case field.IsPacked() && kind == protowire.BytesType:
			numbers, _ := protowire.ConsumeBytes(value)
			p.values += varints(numbers)
		case field.IsList():
			p.values++
		}
		if p.messages > maxNestedMessages {
			return fmt.Errorf("the request holds too many messages; the limit is %d", maxNestedMessages)
		} else if p.values > maxValues {
			return fmt.Errorf("the request's lists hold too many values; the limit is %d", maxValues)
		}
	}
	return nil
}

func varints(packed []byte) (n int) {
	for _, b := range packed {
		if b < 0x80 {
			n++
		}
	}
	return n
}
