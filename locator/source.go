package locator

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

// A Source makes the calls of a lookup. Its methods are called concurrently, and try once.
//
// The kind of an error tells the locator what to do with the route that it used:
// [region.ErrStaleRoute] evicts it, and [region.ErrUnavailable] has it looked up again.
type Source interface {
	// Root returns the route of -ROOT-, and the address that it asked. If refused is not 0, the
	// caller could not use the route with that epoch.
	Root(ctx context.Context, refused uint64) (r region.Route, asked string, err error)
	// Lookup reads one region of -ROOT- or .META..
	Lookup(context.Context, Query) (Answer, error)
}

// A Query asks a region of an index for its last row before each probe, if that row is of the
// probe's table.
type Query struct {
	Index region.Route
	// Probes are keys of the index, in rising order, above the region's start and not above its end.
	Probes []string
	// Prefetch is how many of the rows that follow each are wanted too.
	Prefetch int
	// Refused is the epoch of a route that the caller could not use, or 0.
	Refused uint64
	// OwnerOnly forbids an answer from a follower.
	OwnerOnly bool
}

// An Answer holds the rows that a [Query] found.
type Answer struct {
	// Routes are in the order of their rows.
	Routes []region.Route
	// Answered is how many of the probes were answered: the first, at least.
	Answered int
	// Follower is the server that answered in the owner's place, if one did. It may be behind.
	Follower string
	// OwnerSilent says that a follower answered because the owner does not.
	OwnerSilent bool
}

// A Hop is one call made for a lookup.
type Hop struct {
	// Asked is "coordinator", "-ROOT-" or ".META.".
	Asked  string
	Server string
	Took   time.Duration
}

const coordinator = "coordinator"

type traceKey struct{}

// Trace returns a context under which a lookup reports each call that it makes, failed or not,
// on the caller's goroutine.
func Trace(ctx context.Context, report func(Hop)) context.Context {
	return context.WithValue(ctx, traceKey{}, report)
}

// hop records a call that has just ended.
func (l *Locator) hop(ctx context.Context, asked, server string, began time.Time) {
	l.lookups.Add(1)
	if report, ok := ctx.Value(traceKey{}).(func(Hop)); ok {
		report(Hop{Asked: asked, Server: server, Took: time.Since(began)})
	}
}
