// Package hatch lets savepoints and migrations use the client's retry loop with the types of package
// wire. Methods of client.Admin would do as well, but would be exported and have to stay for good.
//
// client.Admin embeds a [Hatch] under an unexported name. That gives it one method, which only this
// package can call.
package hatch

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Calls are what the client offers to this module alone.
type Calls interface {
	// RunBulk repeats a call of the master's Bulk service until its job is done.
	RunBulk(ctx context.Context, what string, call func(context.Context, wire.BulkClient) (*wire.Job, error)) (*wire.Job, error)
	// CallRows makes a call, which must be safe to repeat, to the row store that owns key.
	CallRows(ctx context.Context, table, key string, call func(context.Context, region.Route, wire.RowsClient) error) error
}

// A Hatch holds [Calls] out of sight.
type Hatch struct{ hidden Calls }

// New hides calls.
func New(calls Calls) Hatch { return Hatch{calls} }

func (h Hatch) open() Calls { return h.hidden }

// Open returns the calls of a client.Admin.
func Open(admin interface{ open() Calls }) Calls { return admin.open() }
