package storm

import (
	"cmp"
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
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// Counters is the table of [Handlers].
const Counters = "counters"

var (
	// Add adds one, and returns the total. Asked to fail, it writes all the same, and returns ErrAsked.
	Add = object.NewMethod[bool, int](Counters, "add")
	// Arm sets the alarm for a time, unless it is set.
	Arm = object.NewMethod[time.Time, struct{}](Counters, "arm")
	// Read returns a counter.
	Read = object.NewQuery[struct{}, Counter](Counters, "read")

	// ErrAsked is the error of a call that was asked to fail.
	ErrAsked = &object.Error{Code: "asked"}
)

// A Counter is the state of one object.
type Counter struct{ Total, Armed, Rung int }

func edit(o *object.Object, change func(*Counter)) Counter {
	stored := object.Value[Counter](o, "counter")
	c := stored.Get()
	change(&c)
	stored.Set(c)
	return c
}

// Handlers returns the methods of the workload on objects.
func Handlers() []object.Handler {
	return []object.Handler{
		Add.Handle(func(_ context.Context, o *object.Object, fail bool) (int, error) {
			if total := edit(o, func(c *Counter) { c.Total++ }).Total; !fail {
				return total, nil
			}
			return 0, ErrAsked
		}),
		Arm.Handle(func(_ context.Context, o *object.Object, at time.Time) (struct{}, error) {
			if _, set := o.Alarm(); !set {
				o.SetAlarm(at)
				edit(o, func(c *Counter) { c.Armed++ })
			}
			return struct{}{}, nil
		}),
		Read.Handle(func(_ context.Context, o *object.Object, _ struct{}) (Counter, error) {
			return object.Value[Counter](o, "counter").Get(), nil
		}),
		object.OnAlarm(Counters, func(_ context.Context, o *object.Object) error {
			edit(o, func(c *Counter) { c.Rung++ })
			return nil
		}),
	}
}

// Calls is a history of calls on counters. Each add that is acknowledged returns its own place in the
// order, so a call that took effect twice, or not at all, leaves no order that explains the totals.
type Calls struct {
	// Excuse is as for a [History].
	Excuse func(error) bool
	// Keyed has some calls carry an idempotency key, and be made twice.
	Keyed bool

	clock atomic.Int64
	mu    sync.Mutex
	byKey map[string][]porcupine.Operation
	err   error
}

// A count is an add or a read, and the total that it returned; 0 for an add whose outcome is unknown.
type count struct {
	add   bool
	total int
}

func (h *Calls) record(key string, call int64, op count, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	end := h.clock.Add(1)
	if err != nil && (h.Excuse == nil || !h.Excuse(err)) {
		h.err = cmp.Or(h.err, err)
	}
	if op.add && errors.Is(err, region.ErrUnknownOutcome) {
		end = math.MaxInt64
	} else if err != nil || call == 0 {
		return
	}
	if h.byKey == nil {
		h.byKey = map[string][]porcupine.Operation{}
	}
	h.byKey[key] = append(h.byKey[key], porcupine.Operation{Input: op, Call: call, Return: end})
}

// Len returns how many adds and reads have been made.
func (h *Calls) Len() (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, operations := range h.byKey {
		n += len(operations)
	}
	return n
}

// Step makes one random call on one of the keys.
func (h *Calls) Step(ctx context.Context, c *client.Client, keys []string, random *rand.Rand) {
	key, call := keys[random.IntN(len(keys))], h.clock.Add(1)
	switch n := random.IntN(8); {
	case n == 0:
		_, err := Arm.Call(ctx, c, key, time.Now().Add(time.Duration(random.IntN(3000))*time.Millisecond))
		h.record(key, 0, count{}, err)
	case n == 1:
		if _, err := Add.Call(ctx, c, key, true); !errors.Is(err, ErrAsked) {
			h.record(key, 0, count{}, cmp.Or(err, errors.New("a call that was asked to fail did not")))
		}
	case n < 4:
		h.read(ctx, c, key)
	case n == 4 && h.Keyed:
		name := object.IdempotencyKey(fmt.Sprint(call))
		total, err := Add.Call(ctx, c, key, false, name)
		h.record(key, call, count{true, total}, err)
		if again, err := Add.Call(ctx, c, key, false, name); err != nil || again != total {
			h.record(key, 0, count{}, cmp.Or(err, fmt.Errorf("a repeat on %q returned %d, not %d", key, again, total)))
		}
	default:
		total, err := Add.Call(ctx, c, key, false)
		h.record(key, call, count{true, total}, err)
	}
}

func (h *Calls) read(ctx context.Context, c *client.Client, key string) (Counter, bool) {
	call := h.clock.Add(1)
	counter, err := Read.Call(ctx, c, key, struct{}{})
	h.record(key, call, count{total: counter.Total}, err)
	return counter, err == nil
}

// Verify is for when no call is in flight. It waits for every alarm to have rung once, and returns an
// error if a client saw one, or if some counter's history is not linearizable.
func (h *Calls) Verify(ctx context.Context, c *client.Client, keys []string) error {
	const patience = 2 * time.Minute
	deadline := time.Now().Add(patience)
	for _, key := range keys {
		for counter, ok := h.read(ctx, c, key); ok && counter.Rung != counter.Armed; counter, ok = h.read(ctx, c, key) {
			if counter.Rung > counter.Armed || time.Now().After(deadline) {
				return fmt.Errorf("the alarm of %q was set %d times, and rang %d", key, counter.Armed, counter.Rung)
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	model := porcupine.Model{Init: func() any { return 0 }, Step: func(state, input, _ any) (bool, any) {
		total, op := state.(int), input.(count)
		if op.add {
			total++
		}
		return op.total == total || op.add && op.total == 0, total
	}}
	for key, operations := range h.byKey {
		if !porcupine.CheckOperations(model, operations) {
			return fmt.Errorf("the %d calls on %q are not linearizable; the last: %v", len(operations), key, operations[max(0, len(operations)-30):])
		}
	}
	return h.err
}
