package rpc

import (
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// Concurrent gets, writes and calls for one server share a gRPC call, which costs more than any of them does.
// Each keeps its own request id, rights, limits and outcome: a server puts it through the same interceptors
// and handler as one that came alone. A slow one holds up others for a few times BatchPatience at most.
const (
	MaxBatchItems     = 128
	MaxBatchItemBytes = 8 << 10
	BatchPatience     = 2 * time.Millisecond
)

// Batchable reports whether a method can be batched. All that can are safe to send twice.
func Batchable(method string) bool {
	return method == wire.Rows_Get_FullMethodName || method == wire.Rows_Write_FullMethodName ||
		method == wire.Objects_Call_FullMethodName || method == wire.Objects_Deliver_FullMethodName
}

// Harmless is a dial option which says that the others take nothing from a call's context. Unless that is known, a
// client that has any does not batch: a batch has no one caller, whose credentials it could carry.
type Harmless struct{ grpc.EmptyDialOption }
