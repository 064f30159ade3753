package rpc

import (
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// ownCodec keeps a connection from gRPC's registry of codecs, in which a program may have replaced "proto" with one
// that knows only its own messages.
func ownCodec() grpc.DialOption {
	return grpc.WithCodec(codec{}) //nolint:staticcheck // It is promised for all of 1.x, and its successor is experimental.
}

// A codec has gRPC's signatures, which is why its messages are of any type.
type codec struct{}

func (codec) String() string { return "proto" }

func (codec) Marshal(from any) ([]byte, error) {
	m, err := AsMessage(from)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(m)
}

func (codec) Unmarshal(data []byte, into any) error {
	m, err := AsMessage(into)
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, m)
}

// AsMessage returns what gRPC has given to a codec.
func AsMessage(value any) (proto.Message, error) {
	m, ok := value.(proto.Message)
	if !ok {
		return nil, fmt.Errorf("%T is not a protocol buffer", value)
	}
	return m, nil
}
