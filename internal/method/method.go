// Package method runs a user's method on one object, and gathers what it writes without applying any
// of it. Servers and the fake in package objecttest share it, so both have the same rules and limits.
package method

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/region"
)

// The limits of a call.
const (
	MaxObjectKeyBytes      = 1 << 10
	MaxIdempotencyKeyBytes = 1 << 10
	MaxEntryKeyBytes       = 4 << 10
	MaxValueBytes          = 1_000_000
	MaxArgumentBytes       = 1 << 20
	// MaxReplyBytes is for a method that writes, whose reply is kept for a retry.
	MaxReplyBytes      = 64 << 10
	MaxQueryReplyBytes = 1 << 20
	MaxWrites          = 50_000
	MaxWriteBytes      = 8 << 20
	MaxTime            = 10 * time.Second
	// MaxMessageBytes is for the argument of a message or a task, and for a reply that is sent back.
	MaxMessageBytes = 256 << 10
	MaxNameBytes    = 1 << 10
	// An object that has MaxBacklog messages and tasks pending refuses a call from outside that would add to them.
	MaxBacklog = 100_000
)

// OnAlarm is the name of the handler of a table's alarms. No method can have it.
const OnAlarm = "(alarm)"

const taskPrefix = "(task) "

// TaskName returns the name of a task's handler. No method can have it.
func TaskName(name string) string { return taskPrefix + name }

// A Func is a method with its types erased. The argument and the reply are JSON.
type Func func(ctx context.Context, txn *Txn, argument []byte) (reply []byte, err error)

// A Handler is a method and its name. An object.Handler is one without these methods, and its fields
// would show there, so none is exported.
type Handler handler

type handler = struct {
	table, name string
	formerly    []string
	readOnly    bool
	run         Func
	meter       *meter
	flaw        error
	timeLimit   time.Duration
	atOnce      int // of a task
}

// NewHandler returns a handler, which [NewSet] checks.
func NewHandler(table, name string, readOnly bool, run Func) Handler {
	return Handler{table: catalog.Canonical(table), name: name, readOnly: readOnly, run: run, meter: &meter{}, timeLimit: MaxTime}
}

// NewTask returns the handler of a task, which may run for so long, and so many times at once in a server.
func NewTask(table, name string, timeLimit time.Duration, atOnce int, run Func) Handler {
	h := NewHandler(table, TaskName(name), false, run)
	h.timeLimit, h.atOnce = timeLimit, atOnce
	return h
}

// AtOnce returns how many runs of a task a server may have at once, or 0 for a method.
func (h *Handler) AtOnce() int { return h.atOnce }

// Unless returns a handler that [NewSet] refuses, if flaw is not nil.
func (h Handler) Unless(flaw error) Handler {
	h.flaw = flaw
	return h
}

// Formerly returns the handler with more names that it answers to.
func (h Handler) Formerly(names ...string) Handler {
	h.formerly = slices.Clip(h.formerly)
	for _, name := range names {
		if h.atOnce > 0 {
			name = TaskName(name)
		}
		h.formerly = append(h.formerly, name)
	}
	return h
}

func (h *Handler) names() []string { return append([]string{h.name}, h.formerly...) }

// Name returns the method's name.
func (h *Handler) Name() string { return h.name }

// ReadOnly reports whether the method may not write.
func (h *Handler) ReadOnly() bool { return h.readOnly }

// CheckCall refuses what no server would take.
func CheckCall(key, name, idempotencyKey string, argument []byte) error {
	return cmp.Or(CheckObjectKey(key), CheckRequest(name, idempotencyKey, argument))
}

// CheckRequest is [CheckCall] for any object.
func CheckRequest(name, idempotencyKey string, argument []byte) error {
	return cmp.Or(region.CheckName("method", name),
		within("an idempotency key", len(idempotencyKey), MaxIdempotencyKeyBytes), within("the argument", len(argument), MaxArgumentBytes))
}

func within(what string, bytes, limit int) error {
	if bytes > limit {
		return region.Errorf(region.ErrInvalid, "%s is %d bytes long; the limit is %d", what, bytes, limit)
	}
	return nil
}
