package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// A request holds up to so many mutations, and is closed once it holds rpc.PageBytes.
	maxRequestMutations = 2048
	maxRequestsInFlight = 16 // for one Write
)

// A Mutation changes one row.
type Mutation struct {
	Key string
	// Columns are set, and the row's others are left as they are.
	Columns map[string]string
	// Delete removes the row instead.
	Delete bool
	// IfVersion, if not nil, is the version that the row must have. 0 means that it must be absent.
	IfVersion *uint64
}

// A Result is how one [Mutation] ended.
type Result struct {
	// Version is the row's new version, after a put.
	Version uint64
	Err     error
}

// A WriteOption adjusts [Table.Put] or [Table.Delete].
type WriteOption func(*Mutation)

// IfVersion makes a write fail with [region.ErrConflict] unless the row has this version.
// Version 0 means that the row must be absent.
func IfVersion(version uint64) WriteOption {
	return func(m *Mutation) { m.IfVersion = &version }
}

// Put sets columns of a row, leaves its others, and returns its new version once that is durable.
func (t *Table) Put(ctx context.Context, key string, columns map[string]string, options ...WriteOption) (version uint64, err error) {
	return t.writeOne(ctx, Mutation{Key: key, Columns: columns}, options)
}

// Delete removes a row. If there is none, the error is [region.ErrNoRow].
func (t *Table) Delete(ctx context.Context, key string, options ...WriteOption) error {
	_, err := t.writeOne(ctx, Mutation{Key: key, Delete: true}, options)
	return err
}

func (t *Table) writeOne(ctx context.Context, m Mutation, options []WriteOption) (uint64, error) {
	for _, option := range options {
		option(&m)
	}
	var result Result
	w, err := t.prepare(m, &result)
	if err != nil {
		return 0, err
	}
	_ = t.commit(ctx, []write{w}) // The result has the error.
	return result.Version, result.Err
}

// Write applies mutations, in any order of key and across any number of regions, and returns the
// result of each. They are not atomic together. Those of one key take effect in the order given.
//
// If any mutation is invalid, none is sent, and each result has that error. A conflict, or the delete
// of an absent row, shows only in its result. If a region could not be written, Write stops, and
// returns that error as well as the results, which say what became of each mutation.
func (t *Table) Write(ctx context.Context, mutations []Mutation) (_ []Result, err error) {
	noneSent := func(err error) ([]Result, error) { return slices.Repeat([]Result{{Err: err}}, len(mutations)), err }
	if err := t.writable(); err != nil {
		return noneSent(err)
	}
	results, writes := make([]Result, len(mutations)), make([]write, len(mutations))
	for i, m := range mutations {
		var err error
		if writes[i], err = t.prepare(m, &results[i]); err != nil {
			return noneSent(err)
		}
	}
	ctx, span := tracing.Start(ctx, tracing.Step{Name: "write rows", Root: !region.IsSystem(t.of.Name)})
	defer func() { span.End(rpc.Outcome(err)) }()
	requests, err := t.plan(ctx, writes)
	if err != nil {
		return noneSent(err)
	}
	return results, t.commitAll(ctx, requests)
}

// A write is a checked mutation, and where its result is to go.
type write struct {
	key      string
	mutation *wire.Mutation
	bytes    int
	result   *Result
	round    int // how many earlier mutations have its key
}

func (t *Table) writable() error {
	if region.IsSystem(t.of.Name) {
		return region.Errorf(region.ErrInvalid, "%s is a system table: it can be read, never written", t.of.Name)
	}
	return t.of.Check()
}

func (t *Table) prepare(m Mutation, result *Result) (write, error) {
	if err := cmp.Or(t.writable(), t.of.Check(m.Key)); err != nil {
		return write{}, err
	}
	if m.Key == "" {
		return write{}, region.Errorf(region.ErrInvalid, "the empty key cannot be written: it stands for the start of table %s", t.of.Name)
	}
	w := write{key: m.Key, mutation: &wire.Mutation{Key: []byte(m.Key), IfVersion: m.IfVersion}, bytes: len(m.Key), result: result}
	if m.Delete {
		w.mutation.Op = wire.Mutation_OP_DELETE
		if len(m.Columns) > 0 {
			return write{}, region.Errorf(region.ErrInvalid, "the delete of row %s has columns; it can only remove the whole row", region.Escape(m.Key))
		}
	}
	if len(m.Columns) > region.MaxColumns { // A server would refuse the whole request for this one mutation.
		return write{}, region.Errorf(region.ErrInvalid, "row %.64s has %d columns; the limit is %d",
			region.Escape(m.Key), len(m.Columns), region.MaxColumns)
	}
	columns := make([]*wire.Column, 0, len(m.Columns))
	for name, value := range m.Columns {
		if name == "" || !utf8.ValidString(name) {
			return write{}, region.Errorf(region.ErrInvalid, `bad column name "%s" in row %s: a name is UTF-8, and not empty`, region.Escape(name), region.Escape(m.Key))
		}
		if len(name) > region.MaxColumnNameBytes {
			return write{}, region.Errorf(region.ErrInvalid, "row %.64s has a column whose name is %d bytes long; the limit is %d",
				region.Escape(m.Key), len(name), region.MaxColumnNameBytes)
		}
		columns = append(columns, &wire.Column{Name: name, Value: []byte(value)})
		w.bytes += len(name) + len(value)
	}
	if w.bytes > region.MaxRowBytes {
		return write{}, region.Errorf(region.ErrInvalid, "row %s is %d bytes; the limit is %d (1 MiB)", region.Escape(m.Key), w.bytes, region.MaxRowBytes)
	}
	slices.SortFunc(columns, func(a, b *wire.Column) int { return strings.Compare(a.GetName(), b.GetName()) })
	w.mutation.Columns = columns
	return w, nil
}

// plan cuts writes into requests, each for one region and in order of key. A request may name a
// key only once, so a key's second mutation is in a second round of requests, and so on.
func (t *Table) plan(ctx context.Context, writes []write) (requests [][]write, err error) {
	slices.SortStableFunc(writes, func(a, b write) int { return strings.Compare(a.key, b.key) })
	for i := 1; i < len(writes); i++ {
		if writes[i].key == writes[i-1].key {
			writes[i].round = writes[i-1].round + 1
		}
	}
	slices.SortStableFunc(writes, func(a, b write) int { return cmp.Compare(a.round, b.round) })
	keys := make([]string, len(writes))
	for i, w := range writes {
		keys[i] = w.key
	}
	if len(keys) == 0 {
		return nil, nil
	}
	// A table in a group is refused here, rather than waited for.
	if err := t.of.Attempt(ctx, "write to ", func(ctx context.Context, s session.Scope) error {
		_, err := s.LocateRow(ctx, keys[0])
		return err
	}); err != nil {
		return nil, err
	}
	routes, err := t.LocateMany(ctx, keys)
	if err != nil {
		return nil, err
	}
	from, bytes := 0, 0
	for i, w := range writes {
		if i-from == maxRequestMutations || bytes >= rpc.PageBytes || w.round != writes[from].round || !routes[from].Contains(w.key) {
			requests, from, bytes = append(requests, writes[from:i]), i, 0
		}
		bytes += w.bytes
	}
	return append(requests, writes[from:]), nil
}

// commitAll commits the requests of each round side by side. After a failure it starts no more,
// but lets those in flight finish, so as not to make their outcomes unknown.
func (t *Table) commitAll(ctx context.Context, requests [][]write) error {
	var mu sync.Mutex
	var failure error
	var group errgroup.Group
	group.SetLimit(maxRequestsInFlight)
	for i, request := range requests {
		if i > 0 && request[0].round != requests[i-1][0].round {
			_ = group.Wait() // Errors go to failure.
		}
		group.Go(func() error {
			mu.Lock()
			earlier := failure
			mu.Unlock()
			if earlier != nil {
				fail(request, region.Errorf(region.ErrUnavailable, "not sent, after an earlier failure: %v", earlier))
				return nil
			}
			err := t.commit(ctx, request)
			mu.Lock()
			defer mu.Unlock()
			if failure == nil || errors.Is(err, region.ErrUnknownOutcome) {
				failure = err
			}
			return nil
		})
	}
	_ = group.Wait()
	return failure
}

// commit sends writes, which are in order of key, under one request id however the layout changes
// meanwhile. It sets every result, and returns the error that stopped it, if one did.
func (t *Table) commit(ctx context.Context, writes []write) error {
	var id []byte
	uncertain := 0 // how many of the first writes an attempt may have applied
	var uid string // of the table that they went to
	for len(writes) > 0 {
		err := t.of.Attempt(ctx, "write to ", func(ctx context.Context, s session.Scope) error {
			r, err := s.LocateRow(ctx, writes[0].key)
			if err != nil {
				return err
			}
			if uncertain > 0 && r.UID != uid {
				return session.Supplanted(s.Name)
			}
			uid = r.UID
			if id == nil {
				id = rpc.RequestID(ctx)
			}
			here, _ := slices.BinarySearchFunc(writes, r.Intersect(s.Keys), func(w write, keys region.Range) int {
				if keys.Contains(w.key) {
					return -1
				}
				return 1
			})
			if err = t.sendWrites(ctx, s, r, id, writes[:here]); err == nil {
				writes, uncertain = writes[here:], max(0, uncertain-here)
			} else if session.MayHaveWritten(err) {
				uncertain = max(uncertain, here)
			}
			return rpc.Repeatable(err)
		})
		if err != nil {
			fail(writes[uncertain:], err)
			if uncertain > 0 {
				err = session.UnknownOutcome(err)
				fail(writes[:uncertain], err)
			}
			return err
		}
	}
	return nil
}

func (t *Table) sendWrites(ctx context.Context, s session.Scope, r region.Route, id []byte, writes []write) error {
	request := &wire.WriteRequest{Target: rpc.Target(r, writes[0].key), RequestId: id, Mutations: make([]*wire.Mutation, len(writes))}
	for i, w := range writes {
		request.Mutations[i] = w.mutation
	}
	return t.of.Session.Rows(ctx, s, r, func(ctx context.Context, rows wire.RowsClient) error {
		reply, err := rows.Write(ctx, request)
		if err != nil {
			return err
		}
		if len(reply.GetResults()) != len(writes) {
			return fmt.Errorf("%s gave %d results for %d mutations", region.Escape(r.Server), len(reply.GetResults()), len(writes))
		}
		for i, result := range reply.GetResults() {
			*writes[i].result = Result{Version: result.GetVersion(), Err: rpc.Error(result.GetError())}
		}
		return nil
	})
}

func fail(writes []write, err error) {
	for _, w := range writes {
		w.result.Err = err
	}
}
