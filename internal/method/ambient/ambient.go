// Package ambient is what the context of a handler carries.
package ambient

import (
	"context"

	"github.com/rootmeta/rootmeta/client"
)

// A Scope is what a handler is given besides its arguments.
type Scope struct {
	Client *client.Client
	// InTurn is set for a method or an alarm, which may run again with nothing to show for it, and not for a task.
	InTurn bool
}

type key struct{}

// With returns a handler's context.
func With(ctx context.Context, scope *Scope) context.Context {
	return context.WithValue(ctx, key{}, scope)
}

// Of returns the scope of a context, which is zero if that is not a handler's.
func Of(ctx context.Context) Scope {
	if scope, ok := ctx.Value(key{}).(*Scope); ok {
		return *scope
	}
	return Scope{}
}
