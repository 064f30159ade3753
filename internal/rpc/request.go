package rpc

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// NewRequestID returns the id of a write: the time, by which a region forgets the oldest first, and
// eight bytes that make it unique. It is no secret.
func NewRequestID() []byte {
	id := binary.BigEndian.AppendUint64(make([]byte, 0, 16), uint64(time.Now().UnixMicro()))
	return binary.BigEndian.AppendUint64(id, rand.Uint64())
}

// Restoring returns the mutations that bring rows back, with their versions.
func Restoring(rows []*wire.Row) []*wire.Mutation {
	mutations := make([]*wire.Mutation, len(rows))
	for i, row := range rows {
		mutations[i] = &wire.Mutation{Op: wire.Mutation_OP_REPLACE, Key: row.GetKey(), Columns: row.GetColumns(), SetVersion: row.GetVersion()}
	}
	return mutations
}

type requestIDKey struct{}

// WithRequestID has the one write that is made under ctx carry somebody else's id.
func WithRequestID(ctx context.Context, id []byte) context.Context {
	return context.WithValue(ctx, requestIDKey{}, id)
}

// RequestID returns the id that ctx was given, or else a new one.
func RequestID(ctx context.Context) []byte {
	if id, _ := ctx.Value(requestIDKey{}).([]byte); len(id) > 0 {
		return id
	}
	return NewRequestID()
}

// Columns returns a row's columns by name.
func Columns(columns []*wire.Column) map[string]string {
	byName := make(map[string]string, len(columns))
	for _, column := range columns {
		byName[column.GetName()] = string(column.GetValue())
	}
	return byName
}
