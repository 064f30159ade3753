// Package storm is the workload of the whole-cluster tests: clients whose every operation is
// recorded and then checked for linearizability, and a hand that reshapes the cluster under them.
package storm

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

const column = "v"

type verb int

const (
	get verb = iota
	put
	putIfAbsent
	remove
)

// An operation is on one row, which is a register. The empty value is an absent row.
type operation struct {
	verb       verb
	key, value string
	// refused is a conflict for putIfAbsent, and an absent row for remove.
	refused bool
	// unknown is a write that may take effect at any time after its call, or never.
	unknown bool
}

// A History is what clients asked and were told. The zero value is empty.
type History struct {
	// Excuse, if set, says which errors do not count against the history. An excused write must
	// have had no effect, unless its error is [region.ErrUnknownOutcome].
	Excuse func(error) bool

	clock atomic.Int64 // It counts, so that it orders events even under a fake clock.

	mu         sync.Mutex
	operations []porcupine.Operation
	failures   []error
	forgotten  int
}

func (h *History) record(call int64, op operation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	end := h.clock.Add(1)
	if op.unknown {
		end = math.MaxInt64
	}
	h.operations = append(h.operations, porcupine.Operation{Input: op, Call: call, Return: end})
}

// Len returns the number of operations so far.
func (h *History) Len() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.forgotten + len(h.operations)
}

// Read records a read that is made some other way. One that fails is left out.
func (h *History) Read(key string, read func() (columns map[string]string, err error)) error {
	call := h.clock.Add(1)
	columns, err := read()
	if err != nil && !errors.Is(err, region.ErrNoRow) {
		return err
	}
	h.record(call, operation{verb: get, key: key, value: columns[column]})
	return nil
}

// Get reads a row. Clients are to ride out every fault, so any error counts against the history.
func (h *History) Get(ctx context.Context, table *client.Table, key string) {
	h.fail(h.Read(key, func() (map[string]string, error) {
		row, err := table.Get(ctx, key)
		return row.Columns, err
	}))
}

// Step makes one random operation on one of the keys.
func (h *History) Step(ctx context.Context, table *client.Table, keys []string, random *rand.Rand) {
	op := operation{verb: []verb{get, get, put, put, putIfAbsent, remove}[random.IntN(6)], key: keys[random.IntN(len(keys))]}
	if op.verb == get {
		h.Get(ctx, table, op.key)
		return
	}
	call := h.clock.Add(1)
	op.value = fmt.Sprint("value-", call)
	var err error
	switch op.verb {
	case putIfAbsent:
		_, err = table.Put(ctx, op.key, map[string]string{column: op.value}, client.IfVersion(0))
		op.refused = errors.Is(err, region.ErrConflict)
	case remove:
		err = table.Delete(ctx, op.key)
		op.refused = errors.Is(err, region.ErrNoRow)
	default:
		_, err = table.Put(ctx, op.key, map[string]string{column: op.value})
	}
	if op.unknown = errors.Is(err, region.ErrUnknownOutcome); err == nil || op.refused || op.unknown {
		h.record(call, op)
	}
	if !op.refused {
		h.fail(err)
	}
}

// Run has one client make operations, a pause apart, until stop closes.
func (h *History) Run(ctx context.Context, stop <-chan struct{}, table *client.Table, keys []string, random *rand.Rand, pause time.Duration) {
	for {
		h.Step(ctx, table, keys, random)
		select {
		case <-stop:
			return
		case <-time.After(pause):
		}
	}
}

func (h *History) fail(err error) {
	if err != nil && (h.Excuse == nil || !h.Excuse(err)) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.failures = append(h.failures, err)
	}
}

// Verify returns an error if a client saw one, or if no order of the operations on some row explains their results.
func (h *History) Verify() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.failures) > 0 {
		return fmt.Errorf("clients saw %d errors, the first: %w", len(h.failures), h.failures[0])
	}
	rows := map[string][]porcupine.Operation{}
	for _, op := range h.operations {
		key := op.Input.(operation).key
		rows[key] = append(rows[key], op)
	}
	for key, operations := range rows {
		if !porcupine.CheckOperations(register(), operations) {
			return fmt.Errorf("the %d operations on row %q are not linearizable; the last: %v", len(operations), key, operations[max(0, len(operations)-30):])
		}
	}
	return nil
}

// Forget makes room, after a Verify for which no operation was in flight and every row was read last.
// What follows must go on from the values that were read, and from the writes still unknown since the last Forget.
func (h *History) Forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	var kept []porcupine.Operation
	values := map[string]string{}
	for _, recorded := range h.operations {
		if op := recorded.Input.(operation); op.verb == get {
			values[op.key] = op.value
		} else if op.unknown && recorded.Call > 0 {
			kept = append(kept, porcupine.Operation{Input: op, Return: recorded.Return})
		}
	}
	for key, value := range values {
		kept = append(kept, porcupine.Operation{Input: operation{verb: put, key: key, value: value}, Call: -2, Return: -1})
	}
	h.forgotten += len(h.operations) - len(kept)
	h.operations = kept
}

// register is the model of one row. Porcupine's signatures are why its values are of any type.
func register() porcupine.Model {
	return porcupine.Model{
		Init: func() any { return "" },
		Step: func(state, input, _ any) (bool, any) {
			value, op := state.(string), input.(operation)
			switch {
			case op.verb == get:
				return op.value == value, value
			case op.verb == remove:
				return op.unknown || op.refused == (value == ""), ""
			case op.verb == putIfAbsent && (op.refused || value != ""):
				return op.unknown || op.refused && value != "", value
			default:
				return true, op.value
			}
		},
	}
}

// Scan reads all the keys in one scan, which is a read of each.
func (h *History) Scan(ctx context.Context, table *client.Table, keys []string, options ...client.ScanOption) {
	call, values := h.clock.Add(1), map[string]string{}
	for row, err := range table.Scan(ctx, region.Range{}, options...) {
		if _, twice := values[row.Key]; twice && err == nil {
			err = fmt.Errorf("a scan gave row %q twice", row.Key)
		}
		if err != nil {
			h.fail(err)
			return
		}
		values[row.Key] = row.Columns[column]
	}
	for _, key := range keys {
		h.record(call, operation{verb: get, key: key, value: values[key]})
	}
}

// Write puts all the keys in one batch.
func (h *History) Write(ctx context.Context, table *client.Table, keys []string) {
	call := h.clock.Add(1)
	value, batch := fmt.Sprint("value-", call), make([]client.Mutation, len(keys))
	for i, key := range keys {
		batch[i] = client.Mutation{Key: key, Columns: map[string]string{column: value}}
	}
	results, err := table.Write(ctx, batch)
	h.fail(err)
	for i, result := range results {
		if unknown := errors.Is(result.Err, region.ErrUnknownOutcome); result.Err == nil || unknown {
			h.record(call, operation{verb: put, key: keys[i], value: value, unknown: unknown})
		}
		h.fail(result.Err)
	}
}
