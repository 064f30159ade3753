// Package batch lets concurrent gets, writes and calls for one server share a gRPC call, which costs more
// than any of them does.
//
// Each keeps its own request id, rights, limits and outcome: a server puts it through the same interceptors
// and handler as one that came alone. A lone caller is never delayed, and a slow call holds up others for
// a few milliseconds at most.
package batch

import (
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	maxItems     = 128
	maxItemBytes = 8 << 10
	patience     = 2 * time.Millisecond
)

// callsInFlight has the methods that can be batched, all of which are safe to send twice, and how many calls of each
// a client has out to a server before it gathers the rest. A second keeps both ends busy while the first is synced.
var callsInFlight = map[string]int{wire.Rows_Get_FullMethodName: 2, wire.Rows_Write_FullMethodName: 2, wire.Objects_Call_FullMethodName: 2}

// Harmless is a dial option which says that the others take nothing from a call's context. Unless that is known, a
// client that has any does not batch: a batch has no one caller, whose credentials or trace it could carry.
type Harmless struct{ grpc.EmptyDialOption }
