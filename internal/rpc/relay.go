package rpc

import (
	"context"
	"strings"

	"github.com/rootmeta/rootmeta/internal/wire"
)

type relayedKey struct{}

// Relaying marks the context of a request that a gateway passes on, with its caller's token.
func Relaying(ctx context.Context, token string) context.Context {
	return context.WithValue(ctx, relayedKey{}, token)
}

// Relayed reports whether a node's call is made for somebody else, and so carries that one's token in place of its own.
func Relayed(ctx context.Context, method string) (token string, relayed bool) {
	switch method {
	case wire.Objects_Call_FullMethodName, wire.Watches_Poll_FullMethodName, wire.Batches_Carry_FullMethodName:
	default:
		if !strings.HasPrefix(method, "/rootmeta.v1.Rows/") {
			return "", false
		}
	}
	token, relayed = ctx.Value(relayedKey{}).(string)
	return token, relayed
}
