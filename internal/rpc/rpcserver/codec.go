package rpcserver

import (
	"fmt"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A limit on a request's bytes does not bound its memory: an empty message is two bytes on the wire
// and over a hundred once decoded. So a large request's parts are counted first.
const (
	maxNestedMessages = 1 << 20
	maxValues         = 10_000_000

	// No message takes less than two bytes, so a request of this size cannot pass either limit.
	uncountedBytes = 2 * maxNestedMessages
)

// A countingCodec is gRPC's own, but for those limits.
type countingCodec struct{ encoding.CodecV2 }

func newCountingCodec() countingCodec { return countingCodec{encoding.GetCodecV2(protocodec.Name)} }

// Unmarshal has gRPC's signature, which is why its message is of any type.
func (c countingCodec) Unmarshal(data mem.BufferSlice, into any) error {
	if data.Len() <= uncountedBytes {
		return c.CodecV2.Unmarshal(data, into)
	}
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	if m, ok := into.(proto.Message); ok {
		if err := new(parts).count(whole.ReadOnlyData(), m.ProtoReflect().Descriptor()); err != nil {
			return err
		}
	}
	return c.CodecV2.Unmarshal(mem.BufferSlice{whole}, into)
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
