package object

// A range is called in three steps, each of which runs a little ahead of the next:
//
//  1. A scan lists the keys, which are cut into groups. No group has keys of two regions.
//  2. For a query, the owner is asked for a whole group in one request. It answers as many objects as it quickly can.
//  3. Each object that has no answer yet gets a call of its own. Only this step retries, and only it reports failures.

import (
	"context"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// callsAtOnce is how many methods a range has running. Each group that is being asked for counts as one.
	callsAtOnce  = 32
	groupsAtOnce = 4
	// Groups start small and double, so that a loop which ends early has run few queries for nothing.
	firstGroupKeys = 8
)

// A Reply is what one object of a range answered.
type Reply[Out any] struct {
	Key   string
	Value Out
}

// CallRange calls the method on each object within keys that has an entry, several at a time, and yields
// the replies in order of key. The calls are not atomic together. One that fails yields its key and its
// error, and the rest go on; an error with no key is the last. If the loop ends early, a few more may have been made,
// or for a query up to about a thousand.
func (m Method[In, Out]) CallRange(ctx context.Context, c *client.Client, keys region.Range, argument In, with ...CallOption) iter.Seq2[Reply[Out], error] {
	// The argument is encoded now, since the loop may change it while calls are being made.
	call, err := m.request(ctx, argument, with)
	return func(yield func(Reply[Out], error) bool) {
		if err != nil {
			yield(Reply[Out]{}, err)
			return
		}
		f := fanOut[Out]{table: c.Session().Table(m.Table), request: call, yield: yield}
		f.run(ctx, keys)
	}
}

// A fanOut is one loop over a range.
type fanOut[Out any] struct {
	table   *session.Table
	request *wire.CallRequest // of which each call sends a copy
	yield   func(Reply[Out], error) bool

	groups window[group]
	calls  window[called[Out]]
}

// A group is some objects, and what came of asking for them together.
type group struct {
	keys       [][]byte
	responses  []*wire.CallResponse // of the first few
	unanswered bool
}

type called[Out any] struct {
	reply Reply[Out]
	err   error
}

func (f *fanOut[Out]) run(ctx context.Context, keys region.Range) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		f.groups.wait()
		f.calls.wait()
	}()
	groupsAhead := 0
	if f.request.GetReadOnly() {
		groupsAhead = groupsAtOnce - 1
	}
	finish := func(g group) bool { return f.finish(ctx, g) }
	var failure error
	for listed, err := range listGroups(ctx, f.table, keys) {
		if failure = err; err != nil {
			break
		}
		f.groups.start(func() group { return f.ask(ctx, listed) })
		if !f.groups.drain(groupsAhead, finish) {
			return
		}
	}
	if f.groups.drain(0, finish) && f.calls.drain(0, f.report) && failure != nil {
		f.yield(Reply[Out]{}, failure)
	}
}

// listGroups yields the keys of the objects that have an entry. An error is the last thing yielded.
func listGroups(ctx context.Context, table *session.Table, keys region.Range) iter.Seq2[[][]byte, error] {
	return func(yield func([][]byte, error) bool) {
		size := firstGroupKeys
		for page, err := range table.Pages(ctx, session.Scan{Keys: keys, Show: wire.ScanRequest_SHOW_OBJECTS}) {
			if err != nil {
				yield(nil, err)
			}
			for rows := page.GetRows(); len(rows) > 0; size = min(2*size, rpc.MaxQueryKeys) {
				listed := make([][]byte, min(size, len(rows)))
				for i := range listed {
					listed[i] = rows[i].GetKey()
				}
				if rows = rows[len(listed):]; !yield(listed, nil) {
					return
				}
			}
		}
	}
}

// ask leaves an object that is alone to its own call, which can share a request with those of other regions.
func (f *fanOut[Out]) ask(ctx context.Context, keys [][]byte) group {
	g := group{keys: keys}
	if f.request.GetReadOnly() && len(keys) > 1 {
		g.responses, g.unanswered = f.table.Query(ctx, keys, f.request)
	}
	return g
}

// finish sees to each object of a group, and reports whether the reader wants more.
func (f *fanOut[Out]) finish(ctx context.Context, g group) bool {
	for i, key := range g.keys {
		if i < len(g.responses) {
			value, err := outcome[Out](g.responses[i], nil)
			f.calls.add(called[Out]{Reply[Out]{string(key), value}, err})
		} else {
			f.calls.start(func() called[Out] { return f.call(ctx, string(key), g.unanswered) })
		}
		if !f.calls.drain(callsAtOnce-1-len(f.groups), f.report) {
			return false
		}
	}
	return true
}

func (f *fanOut[Out]) call(ctx context.Context, key string, unanswered bool) called[Out] {
	request := proto.CloneOf(f.request)
	request.Unanswered = unanswered
	value, err := outcome[Out](f.table.Call(ctx, key, request))
	return called[Out]{Reply[Out]{key, value}, err}
}

func (f *fanOut[Out]) report(c called[Out]) bool { return f.yield(c.reply, c.err) }
